"""A vision Transformer, trained by AdamW with a warm-up, a cosine and a clip."""

import jax.numpy as xp

from paddlejax import ParamAttr, nn
from paddlejax.nn import functional as F
from paddlejax.nn.initializer import Constant, TruncatedNormal
from paddlejax.optimizer import lr

OPTIMIZER = "AdamW"


class Attention(nn.Layer):
    def __init__(self, dim, num_heads, **rngs):
        super().__init__()
        self.num_heads, self.scale = num_heads, (dim // num_heads) ** -0.5
        self.qkv = nn.Linear(dim, dim * 3, bias_attr=False, **rngs)
        self.proj = nn.Linear(dim, dim, **rngs)

    def forward(self, x):
        batch, length, dim = x.shape
        qkv = self.qkv(x).reshape([batch, length, 3, self.num_heads, -1])
        qkv = xp.transpose(qkv, [2, 0, 3, 1, 4])
        scores = qkv[0] @ xp.transpose(qkv[1], [0, 1, 3, 2]) * self.scale
        x = xp.transpose(F.softmax(scores, axis=-1) @ qkv[2], [0, 2, 1, 3])
        return self.proj(x.reshape([batch, length, dim]))


class Block(nn.Layer):
    def __init__(self, dim, num_heads, **rngs):
        super().__init__()
        self.norm1 = nn.LayerNorm(dim, epsilon=1e-6)
        self.attn = Attention(dim, num_heads, **rngs)
        self.norm2 = nn.LayerNorm(dim, epsilon=1e-6)
        self.mlp = nn.Sequential(
            nn.Linear(dim, 4 * dim, **rngs), nn.GELU(), nn.Linear(4 * dim, dim, **rngs)
        )
        self.gamma = self.create_parameter([dim], default_initializer=Constant(0.5))

    def forward(self, x):
        x = x + self.attn(self.norm1(x))
        return x + self.gamma * self.mlp(self.norm2(x))


class Model(nn.Layer):
    def __init__(self, side, patch, dim, depth, num_heads, classes, **rngs):
        super().__init__()
        slow = ParamAttr(learning_rate=0.1)
        self.patch_embed = nn.Conv2D(3, dim, patch, patch, weight_attr=slow, **rngs)
        start = {"default_initializer": TruncatedNormal(std=0.02), **rngs}
        shape = [1, (side // patch) ** 2 + 1, dim]
        self.pos_embed = self.create_parameter(shape, ParamAttr(name="pos_embed"), **start)
        self.cls_token = self.create_parameter([1, 1, dim], ParamAttr(name="cls_embed"), **start)
        self.blocks = nn.LayerList([Block(dim, num_heads, **rngs) for _ in range(depth)])
        self.norm = nn.LayerNorm(dim, epsilon=1e-6)
        self.head = nn.Linear(dim, classes, bias_attr=ParamAttr(need_clip=False), **rngs)

    def forward(self, images):
        x = self.patch_embed(images)
        x = xp.transpose(x.reshape([x.shape[0], x.shape[1], -1]), [0, 2, 1])
        x = xp.concat([xp.tile(self.cls_token, [x.shape[0], 1, 1]), x], axis=1) + self.pos_embed
        for block in self.blocks:
            x = block(x)
        return self.head(self.norm(x)[:, 0])


def loss(model, images, labels):
    return F.cross_entropy(model(images), labels, label_smoothing=0.1)


def recipe():
    return {
        "learning_rate": lr.LinearWarmup(lr.CosineAnnealingDecay(2e-3, T_max=12), 13, 1e-4, 2e-3),
        "weight_decay": 0.05,
        "apply_decay_param_fun": lambda name: name not in ("pos_embed", "cls_embed"),
        "grad_clip": nn.ClipGradByGlobalNorm(1.0),
    }
