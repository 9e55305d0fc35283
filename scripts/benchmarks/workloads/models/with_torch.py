"""Images are channels last."""

import torch

from scripts.benchmarks import inputs, torch_setup
from scripts.fixtures.torch_models import timm, transformers
from tests.support import seeded


def resnet(size, name):
    layout = {"memory_format": torch.channels_last}
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval().to(**layout)
    images = torch.tensor(inputs.batch(size, 224)[0]).to(**layout)
    model = torch_setup.compiled(model)
    return _checked(torch.inference_mode()(lambda: model(images)))


def bert(size, name, length):
    model = transformers.BertForTokenClassification.from_pretrained(name).eval()
    ids = torch.tensor(seeded.ids(size, length))
    model = torch_setup.compiled(model)
    return _checked(torch.inference_mode()(lambda: model(ids, attention_mask=ids != 0).logits))


def generate(count, name, length):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    ids = torch.tensor(seeded.ids(1, length))
    options = {"max_new_tokens": count, "do_sample": False, "eos_token_id": None}
    run = torch.inference_mode()(lambda: model.generate(ids, attention_mask=ids > 0, **options))
    return run, {"check": torch_setup.to_numpy(run())}


def recurrent(size, kind, length, width):
    model = getattr(torch.nn, kind)(width, width, batch_first=True, bidirectional=True)
    weights = seeded.torch_weights({key: tuple(p.shape) for key, p in model.named_parameters()})
    model.load_state_dict({key: torch.tensor(array) for key, array in weights.items()})
    x = torch.tensor(inputs.normal(size, length, width), requires_grad=True)
    loss = torch_setup.compiled(lambda x: model(x)[0].square().mean((0, 1)).sum())

    def run():
        model.zero_grad()
        x.grad = None
        loss(x).backward()
        return model.weight_hh_l0_reverse.grad

    return _checked(run)


def _checked(run):
    return run, {"check": inputs.samples(torch_setup.to_numpy(run()))}
