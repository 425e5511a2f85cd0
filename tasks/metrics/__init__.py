"""From samples to ENMO, intensity, wear, steps and repetitions. Nothing here opens the lake."""
