# @package _global_
# EnCLAP-base, at its learning rate for AudioCaps. For Clotho, add model.lr=4e-5.
data:
  tokenizer: ${model.pretrained}
model:
  pretrained: facebook/bart-base
  lr: 6.5e-5
  schedule: inverse_sqrt
  warmup_steps: 1000
  max_caption_tokens: 50
trainer:
  max_epochs: 15
