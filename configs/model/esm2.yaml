# @package _global_
model:
  encoder: pretrained
  pretrained: facebook/esm2_t6_8M_UR50D # any such name or folder
  frozen: true
data:
  tokenizer: ${model.pretrained}
