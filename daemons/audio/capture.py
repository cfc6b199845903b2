"""Copies a microphone to standard output: capture.py BLOCK_MS [DEVICE]

The first line gives the rate and the channel count. Blocks of raw 16-bit audio follow, each after a
byte that is 1 if audio was lost before it.

It is a process of its own because PortAudio looks for devices only when it starts, and hangs with
a frozen sound server. A process can be killed and started again.
"""

import itertools
import sys
from contextlib import suppress

_RATES = (16_000, 48_000, 44_100, 32_000, 96_000, 8_000)


def copy(block_ms: int, device: str | None) -> None:
    """Record in the first format that the device offers."""
    import sounddevice

    sounddevice.query_devices(device, "input")  # raises if no device has that name
    for rate, channels in itertools.product(_RATES, (1, 2)):
        with suppress(sounddevice.PortAudioError):
            sounddevice.check_input_settings(device, channels, "int16", samplerate=rate)
            break
    block = rate * block_ms // 1000
    with sounddevice.RawInputStream(rate, block, device, channels, "int16", "low") as stream:
        print(rate, channels, flush=True)
        while True:
            samples, overflowed = stream.read(block)
            sys.stdout.buffer.write(bytes([bool(overflowed)]) + bytes(samples))
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        copy(int(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else None)
    except Exception as error:  # the parent shows this line
        sys.exit(" ".join(str(error).split()))
