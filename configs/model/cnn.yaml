encoder: cnn
