# The inputs of task=jet_tagging, in weaver's data format.
# A variable is [name, subtract, multiply, clip low, clip high, pad]; a null subtract leaves it as it is.
new_variables:
  part_mask: ak.ones_like(part_energy)
  part_pt: np.hypot(part_px, part_py)
  part_logpt: np.log(part_pt)
  part_ptrel: part_pt / jet_pt
  part_logptrel: np.log(part_ptrel)
  part_logerel: np.log(part_energy / jet_energy)
  part_deltaR: np.hypot(part_deta, part_dphi)
  # A particle's share of the squared jet mass, over the squared jet pT.
  part_massshare: part_ptrel * part_deltaR ** 2

inputs:
  features:
    length: 128
    vars:
      - [part_logpt, 1.0, 0.6]
      - [part_ptrel, 0.0, 10.0]
      - [part_logptrel, -5.0, 0.6]
      - [part_logerel, -5.0, 0.6]
      - [part_deltaR, 0.25, 4.0]
      - [part_massshare, 0.0, 500.0, 0, 20]
      - [part_deta, 0.0, 5.0]
      - [part_dphi, 0.0, 5.0]
      - [part_charge, null]
  mask:
    length: 128
    vars:
      - [part_mask, null]

labels:
  type: simple
  value: [label_QCD, label_Top, label_Wqq]

observers: [jet_id]
