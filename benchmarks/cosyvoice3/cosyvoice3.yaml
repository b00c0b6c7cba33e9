# Marks the folder. With random weights, the flow and the vocoder have their published sizes.
