"""What makes the step fast on a GPU, checked without one."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from emulated_graphs import Recorder, emulate_graphs
from helpers import QUICK_CONFIG, TINY_CONFIG, random_images, random_targets, stirred, tiny_model
from torch.utils._pytree import tree_leaves

from aqfnet_d2.data import Batch
from aqfnet_d2.engine import adamw, load_config, muon
from aqfnet_d2.engine.ema import EMA
from aqfnet_d2.engine.parts import build_optimizer
from aqfnet_d2.engine.self_check import keep_fast_path_if_right
from aqfnet_d2.engine.step import TrainStep
from aqfnet_d2.modeling import depthwise
from aqfnet_d2.modeling.fused import BoxFinder, fused_copy
from aqfnet_d2.modeling.postprocess import best_pairs
from aqfnet_d2.runtime.inference import InferenceRunner
from aqfnet_d2.runtime.replay import GraphPool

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


both_recipes = pytest.mark.parametrize("config", [TINY_CONFIG, QUICK_CONFIG], ids=["the paper's", "ours"])
CPU = torch.device("cpu")


@pytest.fixture
def emulated_graphs(monkeypatch):
    emulate_graphs(monkeypatch)


@pytest.fixture
def gpu_convolutions(monkeypatch):
    """The GPU's operators, in place of the CPU's own backward pass for wide kernels, which loops over images."""

    def convolve(x, weight, bias, dilation, stride):
        if depthwise.on_gpu.cudnn_is_slow(weight, dilation, stride):
            return depthwise.on_gpu.convolve(x, weight, bias, dilation)
        return depthwise.convolve(x, weight, bias, dilation, stride)

    monkeypatch.setattr(depthwise.WideKernel, "apply", convolve)


def make_step(config=TINY_CONFIG, optimizer=None, **options):
    model = tiny_model(config=config).to(memory_format=torch.channels_last)
    built = optimizer(model.parameters()) if optimizer else build_optimizer(load_config(config).optimizer, model)
    return TrainStep(model, built, EMA(model, decay=0.9, warmup_steps=3), clip_norm=0.1, **options)


def take_step(step, counts, seed=0, rate=1.0):
    batch = random_images(len(counts), seed=seed), random_targets(counts, seed=seed)
    return {name: value.item() for name, value in step(*batch, rate, np.random.default_rng(seed)).items()}


def device_operators(config, counts):
    step, recorder = make_step(config), Recorder()
    take_step(step, counts)
    for part in step.parts:
        part.function = recorded(part.function, recorder)
    take_step(step, counts)
    return recorder


def runners():
    finder = BoxFinder(fused_copy(stirred(tiny_model()).detector), best_pairs)
    return InferenceRunner(finder, CPU, graphed=True), InferenceRunner(finder, CPU, graphed=False)


def recorded(function, recorder):
    def run(*arguments):
        with recorder:
            return function(*arguments)

    return run


@both_recipes
def test_the_graphed_parts_read_nothing_back_and_do_not_grow_with_the_batch(gpu_convolutions, config):
    small, large = device_operators(config, [1, 0]), device_operators(config, [300, 7, 60, 2, 0])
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


@both_recipes
def test_the_step_traces_as_whole_graphs_once(gpu_convolutions, config):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    compiled, eager = (
        make_step(config, compiler=partial(torch.compile, fullgraph=True, dynamic=False, backend=backend)),
        make_step(config),
    )
    for seed, counts in enumerate([[3, 1], [0, 0], [90, 14]]):
        assert take_step(compiled, counts, seed) == pytest.approx(take_step(eager, counts, seed), rel=1e-3, abs=1e-5)
    assert len(graphs) == 2


@both_recipes
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_replayed_steps_equal_eager_steps_whatever_the_number_of_objects(emulated_graphs, config, dtype):
    graphed, eager = make_step(config, graphed=True, dtype=dtype), make_step(config, dtype=dtype)
    for seed, counts in enumerate([[3, 1], [5, 5], [2, 8], [0, 0], [200, 1], [4, 30]]):
        assert take_step(graphed, counts, seed, rate=0.1 * seed) == take_step(eager, counts, seed, rate=0.1 * seed)
    assert Recorder.captures == 3
    torch.testing.assert_close(graphed.ema.state_dict(), eager.ema.state_dict(), rtol=0, atol=0)


def test_replayed_inference_equals_eager_with_few_graphs_for_any_batch_length(emulated_graphs):
    graphed, eager = runners()
    batches = [random_images(length, seed=seed) for seed, length in enumerate([3, 4, 3, 1, 7, 5, 8, 1, 1, 6])]
    for images, result in zip(batches, [graphed(images) for images in batches], strict=True):
        torch.testing.assert_close(result.scores, eager(images).scores, atol=1e-4, rtol=0)
    assert not graphed.is_eager and 6 <= Recorder.captures <= 9


def test_a_graphed_runner_serves_threads_and_callers_inside_and_outside_inference_mode(emulated_graphs):
    graphed, eager = runners()
    with torch.inference_mode():
        graphed(random_images(1)), graphed(random_images(1))
    images = [random_images(1, seed=seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(graphed, images))
    torch.testing.assert_close([r.scores for r in results], [eager(i).scores for i in images], atol=1e-4, rtol=0)
    assert not graphed.is_eager


def test_a_graph_that_gives_other_scores_is_dropped_with_one_warning(emulated_graphs, monkeypatch, caplog):
    graphed, eager = runners()
    monkeypatch.setattr(
        Recorder, "replay", lambda graph: [t.fill_(1) for t in tree_leaves(graph.calls[-3:]) if torch.is_tensor(t)]
    )
    for seed in range(4):
        assert torch.equal(graphed(random_images(1, seed=seed)).scores, eager(random_images(1, seed=seed)).scores)
    assert graphed.is_eager and caplog.text.count("Running eagerly") == 1


def test_later_pools_never_get_the_stream_of_a_living_one(emulated_graphs):
    training = GraphPool(CPU)
    assert training.stream.cuda_stream not in {GraphPool(CPU).stream.cuda_stream for _ in range(100)}


@both_recipes
def test_the_check_at_the_start_keeps_a_right_graph_and_changes_nothing(emulated_graphs, config):
    graphed, eager = make_step(config, graphed=True), make_step(config)
    keep_fast_path_if_right(graphed, Batch(random_images(2, seed=9), random_targets([2, 5]), []))
    assert not graphed.is_eager and Recorder.captures == 3
    assert [take_step(graphed, [3, 1], seed) for seed in range(3)] == [take_step(eager, [3, 1], s) for s in range(3)]


@pytest.mark.parametrize("fault", ["a stale graph", "no compiler"])
def test_a_fast_step_that_is_wrong_or_cannot_be_built_gives_way_to_the_eager_one(
    emulated_graphs, monkeypatch, caplog, fault
):
    def no_compiler(*_):
        raise RuntimeError("no C compiler")

    monkeypatch.setattr(Recorder, "replay", lambda graph: None)
    step = make_step(graphed=True) if fault == "a stale graph" else make_step(compiler=lambda module: no_compiler)
    keep_fast_path_if_right(step, Batch(random_images(2, seed=9), random_targets([2, 5]), []))
    assert caplog.text.count("Training eagerly") == 1 and take_step(step, [3, 1]) == take_step(make_step(), [3, 1])


def test_an_optimiser_that_is_not_fused_is_clipped_too():
    step = make_step(optimizer=partial(torch.optim.SGD, lr=1.0))
    before = torch.nn.utils.parameters_to_vector([p.contiguous() for p in step.parameters]).clone()
    assert take_step(step, [3, 2])["gradient_norm"] > 1
    moved = torch.nn.utils.parameters_to_vector([p.contiguous() for p in step.parameters]) - before
    assert moved.norm().item() == pytest.approx(0.1, rel=1e-3)


def test_muon_moves_matrices_as_pytorchs_own_does_and_the_rest_as_adamw():
    torch.manual_seed(0)
    ours, theirs = (torch.nn.Sequential(*(torch.nn.Linear(32, 24) for _ in range(2))) for _ in range(2))
    theirs.load_state_dict(ours.state_dict())
    start = ours[1].weight.clone()
    optimizers = [
        muon(model=ours, lr=0.01, backbone_lr=0.01, weight_decay=0, betas=(0.9, 0.99)),
        torch.optim.Muon([layer.weight for layer in theirs], 0.015, weight_decay=0, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([layer.bias for layer in theirs], 0.01, (0.9, 0.99), weight_decay=0),
    ]
    for _ in range(3):
        for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours[1].weight - theirs[1].weight).norm() < 0.05 * (theirs[1].weight - start).norm()
    torch.testing.assert_close(ours[0].bias, theirs[0].bias)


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
@pytest.mark.parametrize(
    "options", [{}, {"config": QUICK_CONFIG}, {"optimizer": torch.optim.RMSprop}], ids=["AdamW", "Muon", "not fused"]
)
def test_a_bad_step_is_skipped_and_counted_and_changes_nothing(fault, options):
    step = make_step(**options)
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
