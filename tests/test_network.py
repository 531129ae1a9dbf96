import copy

import pytest
import torch
import torch.nn.functional as F
from detectron2.config import instantiate
from helpers import ROOT, random_images, rows_of, set_distance, stirred, tiny_model

from aqfnet_d2 import InputError
from aqfnet_d2.engine import load_config
from aqfnet_d2.modeling import CGFE, FQSA, LREA, TimmBackbone
from aqfnet_d2.modeling.adaptive.pki import BoxBlur, MultiKernelConv
from aqfnet_d2.modeling.cost import measure_cost
from aqfnet_d2.modeling.depthwise import DepthwiseConv
from aqfnet_d2.modeling.encoder.fqsa import _pool_short_side
from aqfnet_d2.modeling.layers import attend, fuse


@pytest.mark.parametrize(
    ("config", "parameters", "gflops"),
    [
        ("visdrone/dfine_m.py", 19.19, 56.4),
        ("ablations/fqsa.py", 18.67, 55.8),
        ("ablations/lrea.py", 21.55, 68.8),
        ("visdrone/aqfnet_m.py", 22.70, 76.7),
    ],
)
def test_parameters_and_flops_are_the_papers(config, parameters, gflops):
    cost = measure_cost(instantiate(load_config(ROOT / "configs" / config).model))
    assert cost.million_parameters == pytest.approx(parameters, rel=0.01)
    assert cost.gflops == pytest.approx(gflops, rel=0.03)


@pytest.fixture(scope="module")
def model():
    model = stirred(tiny_model("model.input_size=[96,128]", "model.backbone.bottom_up.name=hgnetv2_b0"))
    with torch.no_grad():  # Centred logits send different images to different levels.
        logits = model.detector(random_images(8, 96, 128)).level_logits
        model.detector.adaptive.ccm.classifier.bias -= logits.mean(0)
    return model


def test_an_image_gets_its_own_query_count_and_the_same_result_in_any_batch(model):
    images = random_images(8, 96, 128)
    with torch.no_grad():
        together = model.detector(images).ordinary
        assert len(set(together.active.sum(1).tolist())) > 1
        for index, active in enumerate(together.active):
            # Alone, with no padding and no mask at all.
            proposals = model.detector.propose(images[[index]])
            alone = model.detector.refine(proposals.first(int(active.sum()))).ordinary
            expected = torch.cat([alone.logits.sigmoid(), alone.boxes], -1)[0, 0]
            assert (
                set_distance(torch.cat([together.logits.sigmoid(), together.boxes], -1)[0, index, active], expected)
                < 1e-4
            )


def test_evaluation_gives_the_k_best_pairs_by_falling_score(model):
    images = random_images(3, 96, 128)
    with torch.no_grad():
        raw = model.detector(images.flip(1)).ordinary
    results = model([{"image": image, "height": 300, "width": 500} for image in images])
    for result, logits, active in zip(results, raw.logits[0], raw.active, strict=True):
        instances = result["instances"]
        assert instances.image_size == (300, 500) and len(instances) == [20, 24, 28, 32][result["count_level"]]
        best = logits[active].sigmoid().flatten().topk(len(instances)).values
        torch.testing.assert_close(instances.scores, best, atol=1e-4, rtol=0)


def test_images_of_different_sizes_share_a_batch_without_changing_each_other(model):
    inputs = [{"image": random_images(1, *size)[0]} for size in [(96, 128), (300, 200), (40, 500)]]
    for item, result in zip(inputs, model(inputs), strict=True):
        assert set_distance(rows_of(result["instances"]), rows_of(model([item])[0]["instances"])) < 1e-4


def test_the_fused_network_equals_the_plain_one(model):
    fused, images = fuse(copy.deepcopy(model.detector)), random_images(2, 96, 128)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in fused.backbone.bottom_up.modules())
    with torch.no_grad():
        rows = [torch.cat(d(images).ordinary[:2], -1)[0, 0] for d in (fused, model.detector)]
    assert set_distance(*rows) < 1e-3


@torch.no_grad()
def test_the_fused_neck_drops_the_convolutions_that_its_blocks_can_take_over():
    neck = stirred(instantiate(load_config(ROOT / "configs/visdrone/aqfnet_m.py").model)).detector.backbone.double()
    fused, images = fuse(copy.deepcopy(neck), but=(TimmBackbone,)), torch.randn(1, 3, 64, 96).double()
    kept = [isinstance(layer, torch.nn.Conv2d) for layer in (*fused.projections, *fused.laterals)]
    assert kept == [False, True, True, False, False]
    torch.testing.assert_close(fused(images), neck(images))


def test_the_fused_copy_follows_weights_that_change_in_evaluation():
    model, other = stirred(tiny_model()), stirred(tiny_model(seed=1))
    inputs = [{"image": random_images(1)[0]}]
    model(inputs)
    model.detector.load_state_dict(other.detector.state_dict())
    assert torch.equal(rows_of(model(inputs)[0]["instances"]), rows_of(other(inputs)[0]["instances"]))


def test_at_native_scale_queries_follow_area():
    model = stirred(tiny_model("model.native_scale=1.0", "model.adaptive.budgets=[20,20,20,20]"))
    results = model([{"image": random_images(1, *size)[0]} for size in [(64, 64), (128, 192), (125, 190), (32, 32)]])
    assert [len(result["instances"]) for result in results] == [20, 120, 120, 20]


@pytest.mark.parametrize("head", ["selection.box_head", "pre_box_head"])
@torch.no_grad()
def test_a_box_moves_and_grows_by_as_many_pixels_in_a_frame_as_in_a_crop(head):
    def finest_central_box(height, width):
        """Its shift and its sides, in pixels."""
        detector = tiny_model("model.native_scale=1.0", "model.adaptive=null", "model.num_queries=84").detector.eval()
        image, pixels = random_images(1, height, width), torch.tensor([width, height] * 2)
        before = detector(image).ordinary.reference[0]
        detector.decoder.get_submodule(head).layers[-1].bias += torch.tensor([0.2, -0.1, 3.0, 1.0])
        after = detector(image).ordinary.reference[0]
        query = ((before[:, :2] - 0.5).norm(dim=1) + 100 * before[:, 2]).argmin()
        torch.testing.assert_close(before[query, 2:] * pixels[2:], torch.full((2,), 0.05 * 64))  # Its anchor.
        return torch.cat([after[query, :2] - before[query, :2], after[query, 2:]]) * pixels

    in_crop = finest_central_box(64, 64)
    assert in_crop[0] > 3 and in_crop[2] > 30
    torch.testing.assert_close(finest_central_box(128, 192), in_crop, rtol=0.05, atol=0)


def test_a_fresh_cgfe_is_the_identity():
    features = [torch.randn(2, 64, side, side + side) for side in (8, 4, 2)]
    torch.testing.assert_close(CGFE(channels=64)(features, torch.randn(2, 64, 8, 16)), features)


@pytest.mark.parametrize(
    ("size", "queries", "keys"), [((20, 20), 256, 237), ((80, 80), 256, 237), ((20, 40), 512, 474)]
)
def test_fqsa_attends_over_a_fixed_number_of_tokens(size, queries, keys):
    fqsa, seen = FQSA(channels=64), []
    for layer in (fqsa.query, fqsa.key_value):
        layer.register_forward_hook(lambda _, given, made: seen.append(made.shape[1]))
    assert fqsa(torch.randn(1, 64, *size)).shape[2:] == size and seen == [queries, keys]


def test_pki_rewrites_equal_the_papers_form():
    x, conv = torch.randn(2, 8, 13, 15), MultiKernelConv(8)
    torch.testing.assert_close(conv(x), x + sum(branch(x) for branch in conv.branches))
    torch.testing.assert_close(BoxBlur(8, 7)(x), F.avg_pool2d(x, 7, 1, 3))


@pytest.mark.parametrize(
    ("kernel", "dilation", "stride"), [(5, 1, 1), (11, 1, 1), ((1, 11), 3, 1), ((11, 1), 3, 1), (7, 3, 1), (5, 1, 2)]
)
@pytest.mark.parametrize("size", [(9, 14), (2, 2)])
def test_depthwise_gradients_equal_pytorchs(kernel, dilation, stride, size):
    conv, x = DepthwiseConv(16, kernel, dilation, stride), torch.randn(3, 16, *size, requires_grad=True)
    outputs = conv(x), F.conv2d(x, conv.weight, conv.bias, 1, "same", dilation, 16)[:, :, ::stride, ::stride]
    ours, theirs = (torch.autograd.grad(y.square().sum(), [x, conv.weight, conv.bias]) for y in outputs)
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-4)


def test_attention_in_bf16_follows_fp32():
    tokens, mask = torch.randn(3, 2, 10, 32), (torch.arange(10) < 6).view(1, 1, 1, 10)
    torch.testing.assert_close(attend(*tokens.bfloat16(), 4, mask).float(), attend(*tokens, 4, mask), atol=0.05, rtol=0)


@pytest.mark.parametrize("name", ["no_such_net", "hf-hub:timm/resnet18.a1_in1k", "local-dir:/tmp"])
def test_a_backbone_name_is_never_an_address(name):
    with pytest.raises(InputError, match="timm has no model"):
        TimmBackbone(name=name)


@pytest.mark.parametrize("name", ["swin_tiny_patch4_window7_224", "mobilenetv4_conv_small", "convnext_atto"])
def test_other_timm_backbones_give_planar_levels_at_any_size_and_fuse(name):
    backbone, images = TimmBackbone(name=name, strides=[8, 16]).eval(), torch.randn(1, 3, 96, 160)
    with torch.no_grad():
        levels = backbone(images)
        assert [level.shape[1:] for level in levels.values()] == [
            (shape.channels, 96 // shape.stride, 160 // shape.stride) for shape in backbone.output_shape().values()
        ]
        torch.testing.assert_close(fuse(backbone)(images), levels, atol=1e-3, rtol=1e-3)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in backbone.modules())


@pytest.mark.parametrize("last_depth", [None, 3])
def test_convnext_with_our_layers_is_timms_own_in_results_gradients_and_parameter_order(last_depth):
    torch.manual_seed(0)
    ours = TimmBackbone(name="convnext_atto", strides=[8, 16], last_depth=last_depth)
    theirs, images = ours.create_body(), torch.randn(2, 3, 32, 48)
    for parameter in theirs.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    ours.body.load_state_dict(theirs.state_dict())
    assert list(dict(ours.body.named_parameters())) == list(dict(theirs.named_parameters()))
    assert len(theirs.stages_2.blocks) == (last_depth or 6)

    def levels_and_gradients(body):
        levels = body(images)
        return levels, torch.autograd.grad(sum(level.square().mean() for level in levels), list(body.parameters()))

    torch.testing.assert_close(levels_and_gradients(ours.body), levels_and_gradients(theirs), atol=1e-4, rtol=1e-3)


def test_a_module_in_lreas_slot_keeps_its_initialisation():
    torch.nn.init.zeros_((own := torch.nn.Conv2d(32, 32, 3, padding=1)).weight)
    assert not LREA(channels=32, large_kernel=own).lka[2].weight.any()


def test_a_hook_added_after_the_first_evaluation_fires():
    model, inputs, seen = tiny_model().eval(), [{"image": random_images(1)[0]}], []
    model(inputs)
    with model.detector.backbone.attention.register_forward_hook(lambda *_: seen.append(1)):
        model(inputs)
    model(inputs)
    assert seen == [1]


@pytest.mark.parametrize("height, width, side", [(20, 20, 16), (8, 8, 16), (16, 27, 11), (37, 23, 4), (2, 3, 6)])
def test_fqsa_pools_as_adaptive_average_pooling_does(height, width, side):
    x = torch.randn(2, 5, height, width, generator=torch.Generator().manual_seed(0))
    pooled = _pool_short_side(x, side)
    assert min(pooled.shape[2:]) == side
    torch.testing.assert_close(pooled, torch.nn.functional.adaptive_avg_pool2d(x, pooled.shape[2:]))
