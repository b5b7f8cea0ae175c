// The controls that start a transcript, from files or from the microphone.

import { call, live, setKey, upload } from "./api.js";
import { openMicrophone } from "./microphone.js";
import { languageName, Recording } from "./recording.js";
import { clock } from "./transcript.js";

const element = (id) => document.getElementById(id);
const warn = (message) => (element("problem").textContent = message);
let settings;
let uploads = Promise.resolve();
let stopRecording = null;

function options() {
  const keywords = element("hotwords").value.split(/[,;\n]/).map((text) => text.trim());
  return { language: element("language").value, keywords: keywords.filter(Boolean) };
}

async function connect() {
  try {
    settings = await (await call("settings")).json();
  } catch (error) {
    element("unlock").hidden = error.status !== 401;
    element("key").focus();
    return warn(error.status === 401 && !element("key").value ? "" : error.message);
  }
  warn("");
  const languages = settings.languages.map((code) => new Option(languageName(code), code));
  element("language").append(...languages.sort((a, b) => a.text.localeCompare(b.text)));
  element("model").textContent = settings.model;
  [element("unlock").hidden, element("start").hidden] = [true, false];
}

// Files go one at a time, so that one page takes one of the server's places.
function transcribe(file, isOnlyCopy = false) {
  const [recording, chosen] = [new Recording(file.name, settings.formats), options()];
  recording.isOnlyCopy = isOnlyCopy;
  recording.setAudio(file);
  recording.progress("Waiting", 0);
  const handlers = {
    signal: recording.removed.signal,
    onSent: (fraction) => (fraction < 1 ? recording.progress("Sending", fraction) : recording.progress("Transcribing")),
    onDelta({ words, seconds, total_seconds: total, language }) {
      Object.assign(recording, { seconds, language });
      recording.transcript.add(words);
      recording.progress(`Transcribing: ${clock(seconds)} of ${clock(total)}`, total ? seconds / total : 0);
    },
  };
  uploads = uploads.then(async () => {
    try {
      const limit = settings.max_upload_bytes;
      if (file.size > limit) throw new Error(`The file is over this server's limit of ${limit / 1e6} MB.`);
      await upload(file, chosen, handlers);
      recording.end();
    } catch (error) {
      recording.end(error, () => retry(recording, file));
    }
  });
}

// The failed card stays if it has corrections.
function retry(recording, file) {
  transcribe(file, recording.isOnlyCopy);
  recording.isOnlyCopy = false;
  if (!recording.hasUnsavedWork) recording.remove();
}

function transcribeAll(files) {
  if (settings) for (const file of files) transcribe(file);
}

async function record(button) {
  warn("");
  button.disabled = true;
  const microphone = await openMicrophone().finally(() => (button.disabled = false));
  const time = new Date().toLocaleString("sv").replaceAll(":", ".");
  const recording = new Recording(`Recording ${time}.wav`, settings.formats);
  recording.isOnlyCopy = true;
  recording.progress("Recording");
  const session = live(microphone.rate, options(), ({ final, partial, language }) => {
    recording.language = language;
    recording.transcript.add(final, partial);
  });
  let isOn = true;
  const stop = () => {
    if (!isOn) return;
    [isOn, stopRecording, button.textContent, button.className] = [false, null, "Record", ""];
    microphone.stop();
    session.finish();
    recording.progress("Finishing");
  };
  [stopRecording, button.textContent, button.className] = [stop, "Stop", "on"];
  button.focus();
  recording.removed.signal.addEventListener("abort", stop);
  microphone.start((samples) => {
    session.append(samples);
    button.textContent = `Stop ${clock((recording.seconds += samples.length / microphone.rate))}`;
    button.style.setProperty("--level", Math.sqrt(Math.max(0, ...samples) / 32768));
  }, stop);
  const error = await session.done.catch((error) => error);
  stop();
  const file = microphone.file(recording.name);
  recording.transcript.add([]);
  recording.setAudio(file);
  recording.end(error, () => retry(recording, file));
}

element("unlock").onsubmit = (event) => {
  event.preventDefault();
  setKey(element("key").value.trim());
  connect();
};
element("choose").onclick = () => element("files").click();
element("files").onchange = ({ target }) => {
  transcribeAll(target.files);
  target.value = "";
};
element("record").onclick = ({ target }) => {
  if (stopRecording) stopRecording();
  else record(target).catch((error) => warn(error.message));
};
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") transcribeAll(event.dataTransfer.files);
  });
}
addEventListener("beforeunload", (event) => {
  if ([...Recording.all].some((recording) => recording.isBusy || recording.hasUnsavedWork)) event.preventDefault();
});
connect();
