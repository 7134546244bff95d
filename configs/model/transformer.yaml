encoder: transformer
depth: 2
