"""Where each checkpoint is published, and the very file that it must be."""

from typing import NamedTuple


class Pin(NamedTuple):
    """A repository's commit on the Hugging Face Hub, and the SHA-256 of its weights file."""

    revision: str
    sha256: str


def repository_of(checkpoint: str) -> str:
    """Return the repository that holds the weights of this name in timm."""
    return _ELSEWHERE.get(checkpoint, f"timm/{checkpoint}")


_ELSEWHERE = {"vit_base_patch14_dinov2.lvd142m": "facebook/dinov2-base"}

# Only files that we have downloaded and hashed. Any other checkpoint comes from its main branch.
PINS = {
    "timm/convnext_tiny.fb_in22k": Pin(
        "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
        "2b40f8d53b566a8c08c0c75f93ff5ac6fa33bd213afb27ee40766af7ffe5943b",
    ),
    "timm/densenet121.tv_in1k": Pin(
        "f0d0f2698a02cb133b09d48396db6e1e46fe9f3b",
        "c894c6d9caa317a8ca1942986dee7a16a86c77734a4d691d2abe05389cfef358",
    ),
    "timm/densenet201.tv_in1k": Pin(
        "8d2e0f14ef7363343a1a15d6535db01e161ab3a9",
        "0f5db56213cd09ba5b4c53ddcdab0ae1c9a11bbd8fc07f0da71b0c099b2fd971",
    ),
    "timm/efficientnet_b0.ra_in1k": Pin(
        "1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
        "d569899762ea9b1384ee07f4af64805cf8caa1c55f9253ebb1080dc40e87a2cd",
    ),
    "timm/efficientnet_b2.ra_in1k": Pin(
        "3577c4a7d84723645311bb5a9e5086f1b62ec8e2",
        "e9adbcce7e5d5055c571c4cafdcc7f920b6a6ec42e643c49dff1aabe1d5f53c5",
    ),
    "timm/efficientnet_b3.ra2_in1k": Pin(
        "0366a75518620e0f2077789202073759f2d61393",
        "279d2a53898aa89dab43fd6bd7df9f706aea4cb9cf916223988bbcb8e5850469",
    ),
    "timm/efficientnet_b4.ra2_in1k": Pin(
        "442c00e15609ff467772913d230768706a406aca",
        "8030f9c929ed71a06728db4b61323960e573b463e68f310bd1bfb31ed62cbf91",
    ),
    "timm/inception_v3.tv_in1k": Pin(
        "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
        "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
    ),
    "timm/resnet18.a1_in1k": Pin(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "timm/resnet34.a1_in1k": Pin(
        "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf",
        "829a220f9529d2b1ffdc8719d3273463001e0daf411eaf1916865d9db62c0ed2",
    ),
    "timm/resnet50.a1_in1k": Pin(
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
    "timm/vit_small_patch14_dinov2.lvd142m": Pin(
        "4610ca143709d58a633b6397a74412c2c3842454",
        "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
    ),
    "facebook/dinov2-base": Pin(
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
}
