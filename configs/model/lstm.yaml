encoder: lstm
depth: 1
