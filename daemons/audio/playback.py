"""Plays 16-bit mono audio from standard input: playback.py RATE DEVICE

Like `capture`, it is a process of its own, so that a frozen sound server cannot hang the daemon.
"""

import sys


def play(rate: int, device: str) -> None:
    """Return when the last sample has been played."""
    import sounddevice

    pcm = sys.stdin.buffer.read()
    with sounddevice.RawOutputStream(rate, device=device or None, channels=1, dtype="int16") as out:
        out.write(pcm)


if __name__ == "__main__":
    try:
        play(int(sys.argv[1]), sys.argv[2])
    except Exception as error:  # the parent shows this line
        sys.exit(" ".join(str(error).split()))
