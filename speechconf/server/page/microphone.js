// The microphone as blocks of samples, and afterwards as a WAV file.

export async function openMicrophone() {
  if (!navigator.mediaDevices) throw new Error("Browsers allow recording only on localhost or over HTTPS.");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    const isDenied = error.name === "NotAllowedError";
    throw new Error(isDenied ? "Allow this page to use the microphone, and try again." : "No microphone is available.");
  });
  const source = sourceOf(stream);
  const { context } = source;
  await context.audioWorklet.addModule("page/capture.js");
  const options = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
  const capture = new AudioWorkletNode(context, "capture", options);
  const blocks = [];
  return {
    rate: context.sampleRate,
    start(onBlock, onUnplugged) {
      capture.port.onmessage = ({ data }) => {
        blocks.push(data);
        onBlock(data);
      };
      stream.getTracks()[0].onended = onUnplugged;
      source.connect(capture);
    },
    stop() {
      capture.port.onmessage = null;
      for (const track of stream.getTracks()) track.stop();
      if (context.state !== "closed") context.close().catch(() => {});
    },
    file: (name) => new File([wavHeader(blocks, context.sampleRate), ...blocks], name, { type: "audio/wav" }),
  };
}

// At the model's rate, unless the browser can only record at the device's.
function sourceOf(stream) {
  const context = new AudioContext({ sampleRate: 16000 });
  try {
    return context.createMediaStreamSource(stream);
  } catch {
    context.close();
    return new AudioContext().createMediaStreamSource(stream);
  }
}

function wavHeader(blocks, rate) {
  const bytes = blocks.reduce((sum, block) => sum + block.byteLength, 0);
  const [pcm, channels, sampleBytes, sampleBits] = [1, 1, 2, 16];
  return new Blob([
    "RIFF", Uint32Array.of(36 + bytes), "WAVE",
    "fmt ", Uint32Array.of(16), Uint16Array.of(pcm, channels),
    Uint32Array.of(rate, rate * sampleBytes), Uint16Array.of(sampleBytes, sampleBits),
    "data", Uint32Array.of(bytes),
  ]);
}
