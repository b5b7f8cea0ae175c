"""Plain torch modules.

Tensors are `(batch, time, channels)` and travel with `lengths`, or with a mask that is true for real
frames. Either may be `None` when nothing is padded. Padding never changes a real frame's result.
"""

from speechconf.nn.attention import SelfAttention
from speechconf.nn.conformer import ConformerBlock, ConformerEncoder, FeedForward
from speechconf.nn.convolution import ConvolutionModule
from speechconf.nn.frontend import LogMel
from speechconf.nn.heads import CtcHead, TdtHead
from speechconf.nn.masks import length_mask
from speechconf.nn.model import SpeechModel
from speechconf.nn.pooled.classifier import ClassifierHead
from speechconf.nn.pooled.cnn import CnnBlock, MrCnn, MultiHeadMrCnn, SequenceConvolution
from speechconf.nn.pooled.pooling import Pooling
from speechconf.nn.pooled.sequence import Conformer
from speechconf.nn.subsampling import Subsampler

__all__ = [
    "ClassifierHead",
    "CnnBlock",
    "Conformer",
    "ConformerBlock",
    "ConformerEncoder",
    "ConvolutionModule",
    "CtcHead",
    "FeedForward",
    "LogMel",
    "MrCnn",
    "MultiHeadMrCnn",
    "Pooling",
    "SelfAttention",
    "SequenceConvolution",
    "SpeechModel",
    "Subsampler",
    "TdtHead",
    "length_mask",
]
