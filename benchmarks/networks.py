"""Time the networks alone, on an hour of simulated samples in host memory. Runs on a bare GPU host.

python -m benchmarks.networks [--paper-model BUNDLE] [--device cuda]
"""

import argparse
import functools
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path

import torch

from hls_models import Bundle, Runtime, Series, load_bundle, segment
from hls_models.inference import encode_stretches, infer_posteriors
from hls_models.networks.cnn_bilstm.inference import load_plain_network
from hls_models.simulation import simulate_motion

_BATCH_WINDOWS = 512


def infer_baseline(signal: Series, bundle: Bundle, device: str) -> None:
    """Run the plain forward pass in float32 on every window."""
    for scale in bundle.preprocessing.scales:
        network = load_plain_network(bundle, scale.name).to(device)
        windows = torch.tensor(signal.values).unfold(0, scale.window_samples, scale.hop_samples).mT
        with torch.inference_mode():
            for batch in torch.split(windows, _BATCH_WINDOWS):
                network(batch.to(device)).softmax(1).cpu()


def infer_optimized(signal: Series, bundle: Bundle, runtime: Runtime) -> None:
    for scale in bundle.scale_names:
        infer_posteriors([signal], bundle, scale, runtime)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--paper-model", type=Path)
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    options = parser.parse_args()
    runtime = Runtime.choose(options.device)
    hour = [Series(simulate_motion([("rest", 300), ("walking", 300), ("running", 300)] * 4, seed=0), 0)]
    calls: dict[str, Callable[[], object]] = {
        "shipped, samples to records": functools.partial(segment, hour, load_bundle(), runtime=runtime)
    }
    if options.paper_model:
        bundle = load_bundle(options.paper_model)
        (signal,) = encode_stretches(hour, bundle, runtime).features
        calls["paper, plain float32"] = functools.partial(infer_baseline, signal, bundle, runtime.device)
        for variant in (Runtime(runtime.device, "float32"), runtime):
            calls[f"paper, optimized {variant.precision}"] = functools.partial(infer_optimized, signal, bundle, variant)
        calls["paper, samples to records"] = functools.partial(segment, hour, bundle, runtime=runtime)
    print(torch.cuda.get_device_name() if runtime.device == "cuda" else "CPU", f"torch {torch.__version__}")
    for name, call in calls.items():
        _warm_up, *seconds = timeit.repeat(call, number=1, repeat=6)
        print(f"{name:32} {statistics.median(seconds):7.3f} s per hour ({min(seconds):.3f} to {max(seconds):.3f})")


if __name__ == "__main__":
    main()
