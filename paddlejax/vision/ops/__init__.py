"""The operations of detectors. Images are NCHW, and a box is `(x1, y1, x2, y2)`.

>>> import numpy as np
>>> from paddlejax.vision import ops
>>> ops.roi_align(np.ones((1, 3, 4, 4)), np.array([[0.0, 0, 2, 2]]), np.array([1]), 2).shape
(1, 3, 2, 2)
"""

from paddlejax.vision.ops._deformable import DeformConv2D, deform_conv2d
from paddlejax.vision.ops._roi import RoIAlign, roi_align
from paddlejax.vision.ops._yolo import yolo_box

__all__ = ["DeformConv2D", "RoIAlign", "deform_conv2d", "roi_align", "yolo_box"]
