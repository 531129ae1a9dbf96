"""What makes the step fast on a GPU, checked without one."""

import contextlib
from unittest import mock

import numpy as np
import pytest
import torch
from helpers import TINY_CONFIG, random_images, random_targets, stirred, tiny_model
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from aqfnet_d2.engine import adamw, load_config
from aqfnet_d2.engine.ema import EMA
from aqfnet_d2.engine.step import TrainStep
from aqfnet_d2.modeling import depthwise
from aqfnet_d2.modeling.inference import FusedDetector, InferenceRunner
from aqfnet_d2.modeling.postprocess import best_pairs

# What reads a value back, has a shape that depends on values, or copies from the host: none can be captured.
UNCAPTURABLE = (
    "_local_scalar_dense",
    "nonzero",
    "masked_select",
    "unique",
    "lift_fresh",
    "aten.equal",
    "repeat_interleave",
)


class Recorder(TorchDispatchMode):
    """Also stands in for a CUDA graph: a replay runs the recorded operators on the recorded tensors, with no Python."""

    captures = 0

    def __init__(self):
        super().__init__()
        self.calls, self.just_captured = [], True

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        if "profiler" not in str(operator):
            self.calls.append((operator, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        if self.just_captured:  # Recording did the work, which a real capture leaves to the first replay.
            self.just_captured = False
            Recorder.captures += 1
            return
        for operator, args, kwargs, recorded in self.calls:
            for held, fresh in zip(tree_leaves(recorded), tree_leaves(operator(*args, **kwargs)), strict=True):
                if isinstance(held, torch.Tensor) and held.data_ptr() != fresh.data_ptr():
                    held.data.copy_(fresh)

    def names(self):
        return [str(call[0]) for call in self.calls]


@pytest.fixture
def emulated_graphs(monkeypatch):
    for name in ("Stream", "current_stream", "graph_pool_handle"):
        monkeypatch.setattr(torch.cuda, name, mock.Mock())
    monkeypatch.setattr(torch.cuda, "stream", lambda _: contextlib.nullcontext())
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Recorder)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, *_, **__: graph)
    monkeypatch.setattr(Recorder, "captures", 0)


@pytest.fixture
def gpu_convolutions(monkeypatch):
    """The CPU's own backward pass for wide kernels loops over images; a GPU never takes it."""
    monkeypatch.setattr(depthwise._WideKernelOnCPU, "apply", depthwise._convolve)


def make_step(*overrides, **options):
    model = tiny_model(*overrides).to(memory_format=torch.channels_last)
    settings = {key: value for key, value in load_config(TINY_CONFIG).optimizer.items() if key != "_target_"}
    return TrainStep(
        model, adamw(model=model, **settings), EMA(model, decay=0.9, warmup_steps=3), clip_norm=0.1, **options
    )


def take_step(step, counts, seed=0, rate=1.0):
    batch = random_images(len(counts), seed=seed), random_targets(counts, seed=seed)
    return {name: value.item() for name, value in step(*batch, rate, np.random.default_rng(seed)).items()}


def device_operators(counts):
    step, recorder = make_step(), Recorder()
    take_step(step, counts)
    for part in step.parts:
        part.function = recorded(part.function, recorder)
    take_step(step, counts)
    return recorder


def recorded(function, recorder):
    def run(*arguments):
        with recorder:
            return function(*arguments)

    return run


def test_the_graphed_parts_read_nothing_back_and_do_not_grow_with_the_batch(gpu_convolutions):
    small, large = device_operators([1, 0]), device_operators([300, 7, 60, 2, 0])
    assert small.names() == large.names()
    assert not [name for name in small.names() if any(word in name for word in UNCAPTURABLE)]
    indices = [
        i for operator, args, *_ in small.calls if "aten.index." in str(operator) for i in args[1] if i is not None
    ]
    assert all(index.dtype != torch.bool for index in indices)


def test_the_network_and_the_loss_run_on_tensors_that_have_no_values():
    model, targets = tiny_model().train(), random_targets([3, 5])
    noised, denoised = model.criterion.noise(targets, 3, np.random.default_rng(0))
    supervision = model.criterion.supervise(model.detector(random_images(2), noised), targets, denoised)
    with torch._subclasses.FakeTensorMode(allow_non_fake_inputs=True) as mode:
        losses = model.criterion(model.detector(mode.from_tensor(random_images(2)), noised), supervision)
        gradients = torch.autograd.grad(sum(losses.values()), list(model.parameters()))
    assert [g.shape for g in gradients] == [p.shape for p in model.parameters()]


def test_the_step_traces_as_whole_graphs_once(gpu_convolutions):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    compiled, eager = make_step(compiler=lambda m: torch.compile(m, fullgraph=True, backend=backend)), make_step()
    for seed, counts in enumerate([[3, 1], [0, 0], [90, 14]]):
        assert take_step(compiled, counts, seed) == pytest.approx(take_step(eager, counts, seed), rel=1e-3, abs=1e-5)
    assert len(graphs) == 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_replayed_steps_equal_eager_steps_whatever_the_number_of_objects(emulated_graphs, dtype):
    graphed, eager = make_step(graphed=True, dtype=dtype), make_step(dtype=dtype)
    for seed, counts in enumerate([[3, 1], [5, 5], [2, 8], [0, 0], [200, 1], [4, 30]]):
        assert take_step(graphed, counts, seed, rate=0.1 * seed) == take_step(eager, counts, seed, rate=0.1 * seed)
    assert Recorder.captures == 3
    torch.testing.assert_close(graphed.ema.state_dict(), eager.ema.state_dict(), rtol=0, atol=0)


def test_replayed_inference_equals_eager_with_few_graphs_for_any_batch_length(emulated_graphs):
    network, cpu = FusedDetector(stirred(tiny_model()).detector, best_pairs), torch.device("cpu")
    graphed, eager = InferenceRunner(network, cpu, graphed=True), InferenceRunner(network, cpu, graphed=False)
    batches = [random_images(length, seed=seed) for seed, length in enumerate([3, 4, 3, 1, 7, 5, 8, 1, 1, 6])]
    for images, result in zip(batches, [graphed(images) for images in batches], strict=True):
        torch.testing.assert_close(result.scores, eager(images).scores, atol=1e-4, rtol=0)
    assert Recorder.captures == 3


def test_the_update_is_clipping_then_adamw_then_the_moving_average():
    step, plain = make_step(), tiny_model().train()
    optimizer = adamw(model=plain, lr=5e-4, backbone_lr=5e-4, weight_decay=1e-4, betas=(0.9, 0.999))
    before = {name: parameter.clone() for name, parameter in plain.named_parameters()}
    step.parts[2].function, update = dict, step.update
    take_step(step, [4, 2], rate=0.5)
    for ours, theirs in zip(step.model.parameters(), plain.parameters(), strict=True):
        theirs.grad = ours.grad.clone(memory_format=torch.contiguous_format)
    update()
    torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.1)
    optimizer.step()
    torch.testing.assert_close(dict(step.model.named_parameters()), dict(plain.named_parameters()))
    decay = 0.9 * (1 - np.exp(-1 / 3))
    averaged = {name: decay * before[name] + (1 - decay) * p for name, p in plain.named_parameters()}
    torch.testing.assert_close(dict(step.ema.model.named_parameters()), averaged)


@pytest.mark.parametrize("fault", ["overflow", "one NaN", "statistics alone"])
def test_a_bad_step_is_skipped_and_counted_and_changes_nothing(fault):
    step = make_step()
    take_step(step, [3, 2])
    detector = step.model.detector

    def state():
        tensors = step.model.state_dict() | step.ema.state_dict() | {"adam": step.optimizer.state_dict()["state"]}
        return [t.clone() for key, value in tensors.items() if "num_batches" not in key for t in tree_leaves(value)]

    def spoil(module, _, output):
        if fault == "statistics alone":
            module.norm.running_var.data[0] = torch.inf
            return output
        return (
            output * 1e38 * 1e38
            if fault == "overflow"
            else output.index_put((torch.tensor(0),) * 3, torch.tensor(torch.nan))
        )

    before = state()
    place = detector.decoder.class_heads[1] if fault == "one NaN" else detector.backbone.projections[0]
    with place.register_forward_hook(spoil):
        take_step(step, [3, 2], seed=1)
    torch.testing.assert_close(state(), before, rtol=0, atol=0)
    assert (step.guard.skipped, step.guard.bad_streak) == (1, 1)
    assert np.isfinite(take_step(step, [3, 2], seed=2)["total_loss"]) and step.guard.bad_streak == 0


def test_fp16_halves_its_loss_scale_on_overflow_and_keeps_it_in_checkpoints():
    step, resumed = make_step(dtype=torch.float16), make_step(dtype=torch.float16)
    step.guard.scale.fill_(2.0**30)
    take_step(step, [3, 2])
    resumed.load_state_dict(step.state_dict())
    assert (resumed.guard.scale, resumed.guard.skipped) == (2.0**29, 1)
    resumed.guard.scale.fill_(4)
    expected = take_step(make_step(), [3, 2])["gradient_norm"]
    assert take_step(resumed, [3, 2])["gradient_norm"] == pytest.approx(expected, rel=0.3)
