"""Copies a camera's audio to standard output, as `capture` does: receive.py BLOCK_MS FORMAT RATE

The URL comes on standard input, where other users cannot see its password. It is a process of its
own, so that a camera can neither hang nor crash the daemon.
"""

import ssl
import sys

_RAW = {"mulaw": "mulaw", "alaw": "alaw", "pcm": "s16le"}
_OPTIONS = {
    # No playlist, and nothing that reads this machine's files.
    "protocol_whitelist": "http,https,rtsp,rtsps,rtp,tcp,tls",
    "format_whitelist": "rtsp,wav,au,aac,mp3,ogg,flv,mpegts,matroska,mov,mulaw,alaw,s16le",
    "rtsp_transport": "tcp",
    "allowed_media_types": "audio",
    "tls_verify": "1",
    "analyzeduration": "100000",  # microseconds
    "max_probe_packets": "1",
    "max_size": "1024",  # of a WAV file's packets, in bytes
}


def copy(block_ms: int, form: str, raw_rate: str) -> None:
    """Decode the first audio track to mono, at its own rate."""
    import av

    options = _OPTIONS | {"ca_file": ssl.get_default_verify_paths().cafile or ""}
    options |= {"sample_rate": raw_rate} if form in _RAW else {}
    with av.open(
        sys.stdin.readline().strip(), "r", _RAW.get(form), container_options=options
    ) as own:
        if not own.streams.audio:
            raise ValueError("it has no audio; turn the camera's microphone on")
        resampler = None
        for packet in own.demux(own.streams.audio[0]):
            for frame in packet.decode():
                assert isinstance(frame, av.AudioFrame)
                if not resampler:
                    rate = min(max(frame.sample_rate, 8_000), 96_000)
                    resampler = av.AudioResampler("s16", "mono", rate, rate * block_ms // 1000)
                    print(rate, 1, flush=True)
                for block in resampler.resample(frame):
                    sys.stdout.buffer.write(b"\0" + block.to_ndarray().tobytes())
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    try:
        copy(int(sys.argv[1]), *sys.argv[2:])
    except Exception as error:  # the parent shows this line; FFmpeg's full message has the URL
        sys.exit(getattr(error, "strerror", None) or str(error))
    sys.exit("it has ended")
