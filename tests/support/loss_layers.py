"""The layers that are shells over losses, distances, convolutions and pooling."""

import inspect

# By function. None for one that has no layer.
LOSSES = {
    "binary_cross_entropy": "BCELoss",
    "binary_cross_entropy_with_logits": "BCEWithLogitsLoss",
    "cosine_embedding_loss": "CosineEmbeddingLoss",
    "cosine_similarity": "CosineSimilarity",
    "cross_entropy": "CrossEntropyLoss",
    "ctc_loss": "CTCLoss",
    "dice_loss": None,
    "hinge_embedding_loss": "HingeEmbeddingLoss",
    "kl_div": "KLDivLoss",
    "l1_loss": "L1Loss",
    "label_smooth": None,
    "log_loss": None,
    "margin_ranking_loss": "MarginRankingLoss",
    "mse_loss": "MSELoss",
    "multi_label_soft_margin_loss": "MultiLabelSoftMarginLoss",
    "multi_margin_loss": "MultiMarginLoss",
    "nll_loss": "NLLLoss",
    "normalize": None,
    "one_hot": None,
    "pairwise_distance": "PairwiseDistance",
    "sigmoid_focal_loss": None,
    "smooth_l1_loss": "SmoothL1Loss",
    "soft_margin_loss": "SoftMarginLoss",
    "softmax_with_cross_entropy": None,
    "square_error_cost": None,
    "triplet_margin_loss": "TripletMarginLoss",
    "triplet_margin_with_distance_loss": "TripletMarginWithDistanceLoss",
}
WINDOWED = {
    function.format(rank): layer.format(rank)
    for function, layer in {
        "conv{}d": "Conv{}D",
        "conv{}d_transpose": "Conv{}DTranspose",
        "max_pool{}d": "MaxPool{}D",
        "avg_pool{}d": "AvgPool{}D",
        "adaptive_avg_pool{}d": "AdaptiveAvgPool{}D",
        "adaptive_max_pool{}d": "AdaptiveMaxPool{}D",
        "max_unpool{}d": "MaxUnPool{}D",
    }.items()
    for rank in (1, 2, 3)
}
LAYERS = LOSSES | WINDOWED


def signatures(nn):
    """For each function and layer, its parameters as `[name, default, whether by position]`."""
    public = {name: getattr(nn.functional, name) for name in LAYERS}
    public |= {name: getattr(nn, name).__init__ for name in LAYERS.values() if name}
    return {
        name: [
            [p.name, "required" if p.default is p.empty else p.default, p.kind != p.KEYWORD_ONLY]
            for p in inspect.signature(function).parameters.values()
            if p.name not in ("self", "dtype", "device")
        ]
        for name, function in public.items()
    }
