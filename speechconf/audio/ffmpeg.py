"""Compressed audio and the sound of videos through FFmpeg's libraries."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import BinaryIO, cast

import av
import numpy as np
from av.container import InputContainer
from av.format import Flags
from av.stream import Discard

from speechconf.audio.decoder import Chunk, Decoder, Surround, check_limits, check_track
from speechconf.errors import AudioError

# Only containers that hold their own sound: a playlist or a concat script could name any file or URL.
_DEMUXERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dss,dts,dv,eac3,flac,flv,loas,matroska,mov,mp3,mpc,mpc8,mpeg,"
    "mpegts,mxf,nistsphere,nut,ogg,rm,shn,sox,tta,voc,w64,wav,wv"
)
# Joined MP3 files and recorded broadcasts have a few stray packets. More in a row would lose words.
_MAX_BAD_PACKETS = 8
# Timestamps are rounded or jittery, so a smaller gap is no lost audio.
_MIN_GAP_SECONDS = 0.05
# A decoder needs some earlier packets before its output is right.
_PREROLL_SECONDS = 1.0
# Damaged timestamps could make days of silence out of a few bytes.
_MAX_GAP_SECONDS, _MAX_SILENCE_PER_SOUND = 3600, 1000
# A frame's samples shaped (time, channels), its rate, its timestamp in seconds and its layout.
type _Frame = tuple[np.ndarray, int, float | None, Surround | None]


@contextmanager
def open_container(file: BinaryIO, *, ignore_wav_length: bool) -> Iterator[InputContainer]:
    options = {
        "format_whitelist": _DEMUXERS,
        "protocol_whitelist": "none",
        "indexmem": str(2**26),  # The default thins out the index of an MP3 file after 20 minutes.
    }
    if file.seekable():
        file.seek(0)
    else:  # By default, seconds of a live stream are read before the first is decoded.
        options |= {"probesize": "8192", "analyzeduration": "100000"}
    if ignore_wav_length:
        options["ignore_length"] = "1"
    try:
        container = av.open(file, "r", container_options=options)
    except (av.FFmpegError, OSError) as error:
        raise AudioError("it is not audio or video in a known format, or its header is damaged") from error
    with container:
        yield container


class FfmpegDecoder(Decoder):
    def __init__(self, container: InputContainer, track: int | None) -> None:
        if not (streams := container.streams.audio):
            raise AudioError("it has no sound track")
        check_track(track, len(streams))
        if track is None:
            default = container.streams.best("audio") or streams[0]
            track = 1 + [stream.index for stream in streams].index(default.index)
        self.tracks, self.track, stream = len(streams), track, streams[track - 1]
        if stream.codec_context is None:
            raise AudioError("its sound is in an encoding that FFmpeg cannot decode")
        for other in container.streams:
            if other.index != stream.index:
                other.discard = Discard.all
        self._container, self._stream = container, stream
        self._origin_seconds = (container.start_time or 0) / av.time_base
        self._first: _Frame | None = None
        self.rate, self.channels = stream.codec_context.sample_rate, stream.codec_context.channels
        # In other containers, where a seek lands depends on the seeks before it.
        indexed = container.format.name.startswith(("mp3", "aac", "mov"))
        self.keeps_index = indexed and stream.codec_context.codec.canonical_name in ("mp3", "aac")
        self.duration_seconds = container.duration / av.time_base if container.duration else None

    def chunks(self, start_seconds: float, end_seconds: float) -> Iterator[Chunk]:
        """Follow the timestamps as a player does, so that a late start or a dropout shifts no word."""
        frames = self._samples(self._stream.codec_context)
        if (first := self._first or next(frames, None)) is None:
            return
        self._first = first
        origin, position, silence_allowed_seconds = self._origin_seconds, 0.0, float(_MAX_GAP_SECONDS)
        if first[2] is not None and abs(first[2] - origin) <= _MIN_GAP_SECONDS:
            origin = first[2]  # The encoder's delay, which some containers leave in their timestamps.
        in_preroll = self._seek(start_seconds - _PREROLL_SECONDS)
        frames = self._samples(self._codec_after_seek()) if in_preroll else chain([first], frames)
        # Broadcast streams may restart their clock anywhere, so there a long jump is no silence.
        restarts = Flags.ts_discont in Flags(self._container.format.flags)
        max_gap_seconds = 10 if restarts else _MAX_GAP_SECONDS
        padding_seconds = self._padding_timestamp() - origin
        for samples, rate, time, surround in frames:
            if in_preroll and time is not None:
                # The first timestamps after a seek can be off by a packet or by the encoder's delay.
                position = min(time - origin, start_seconds)
                in_preroll = position < start_seconds - _PREROLL_SECONDS / 2
            gap = 0.0 if time is None else time - origin - position
            if not -1 < gap < max_gap_seconds:
                origin += gap
            elif gap > _MIN_GAP_SECONDS:
                if (silence_allowed_seconds := silence_allowed_seconds - gap) < 0:
                    raise AudioError("its timestamps are damaged: they put hours of silence around moments of sound")
                missing = round(gap * rate)
                for done in range(0, missing, rate):
                    silence = np.zeros((min(rate, missing - done), samples.shape[1]), np.float32)
                    yield Chunk(silence, rate, position, surround)
                    position += len(silence) / rate
            if position < padding_seconds:
                samples = samples[: round((padding_seconds - position) * rate)]
            yield Chunk(samples, rate, position, surround)
            position += len(samples) / rate
            silence_allowed_seconds += _MAX_SILENCE_PER_SOUND * len(samples) / rate

    def _seek(self, seconds: float) -> bool:
        if seconds <= 0:
            return False
        try:
            self._container.seek(round((seconds + self._origin_seconds) * av.time_base))
        except av.FFmpegError as error:
            if self.keeps_index:
                raise AudioError(f"its index is damaged ({error.strerror})") from error
            return False  # Decoding from the start is slower and as right.
        return True

    def _codec_after_seek(self) -> av.AudioCodecContext:
        """AAC's noise generator outlives a seek, so an excerpt's samples would depend on those read before it."""
        used = self._stream.codec_context
        if not self.keeps_index:
            return used
        codec = cast(av.AudioCodecContext, av.CodecContext.create(used.codec))
        codec.extradata, codec.sample_rate, codec.layout = used.extradata, used.sample_rate, used.layout
        return codec

    def _padding_timestamp(self) -> float:
        """Where an MP4 track ends. FFmpeg removes the encoder's delay but not its final padding."""
        stream = self._stream
        if "mp4" not in self._container.format.name or not stream.duration or not stream.time_base:
            return -math.inf
        return float(((stream.start_time or 0) + stream.duration) * stream.time_base)

    def _samples(self, codec: av.AudioCodecContext) -> Iterator[_Frame]:
        kind = None
        for frame in self._frames(codec):
            layout, rate = frame.layout, frame.sample_rate
            if kind != (kind := (frame.format.name, layout.name, rate)):
                check_limits(rate, layout.nb_channels)
                names = [channel.name for channel in layout.channels]
                is_surround = {"FL", "FC", "LFE"} <= set(names)
                surround = Surround(names.index("FC"), names.index("LFE")) if is_surround else None
                interleaver = av.AudioResampler(format="flt")
            for flat in interleaver.resample(frame):
                plane = cast(memoryview, flat.planes[0])  # A view of it costs less than `to_ndarray`.
                yield np.ndarray((flat.samples, layout.nb_channels), np.float32, plane), rate, frame.time, surround

    def _frames(self, codec: av.AudioCodecContext) -> Iterator[av.AudioFrame]:
        bad_packets, last = 0, None
        # FLAC has checksums and no stray packets: whatever fails in it is lost sound.
        allowed = 0 if codec.name == "flac" else _MAX_BAD_PACKETS
        try:
            for packet in self._container.demux(self._stream):
                try:
                    frames = codec.decode(packet)
                except av.FFmpegError:
                    bad_packets += 1
                    if bad_packets > allowed:
                        raise
                    continue
                if frames:
                    bad_packets, last = 0, frames[-1]
                    yield from frames
            if bad_packets and last is None:
                raise AudioError("none of its sound can be decoded: it is damaged or in an unknown encoding")
        except av.FFmpegError as error:
            seconds = last.time - self._origin_seconds if last and last.time else 0.0
            raise AudioError(
                f"it is cut short, damaged or in an unknown encoding at {seconds:.1f} s ({error.strerror})"
            ) from error
