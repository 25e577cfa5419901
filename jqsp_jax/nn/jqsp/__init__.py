"""The network of the JQSP paper. Numbers in brackets, such as (11), are the paper's equations.

Read the files in this order:

1. `network.py`: the whole network, which is an encoder, a fusion and a decoder.
2. `mgcn.py`: the encoder, a graph convolution. `gates.py` has the gates on its first layer.
3. `fusion.py`: the weighted sum of the attributes' embeddings.
4. `anfm.py`: the decoder, a factorisation machine with self-attention.
5. `loss.py`: how target edges are drawn, and the training objective.

`encoders.py` says how any encoder is called. `ablation_mlps.py` has the plain encoder and decoder of the
ablations. `segment_ops.py` has the fast sums over neighbours; you need it only to change how they are
computed.
"""
