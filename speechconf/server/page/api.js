// The calls to the server. Addresses are relative, so that a proxy may put the page under any path.

const UNREACHABLE = "The server cannot be reached.";
let key = "";

export function setKey(value) {
  key = value;
}

function refusal(status, body) {
  let message = status ? `The server answered with the status ${status}.` : UNREACHABLE;
  try {
    message = JSON.parse(body).error.message;
  } catch {
    // A proxy's errors are not JSON.
  }
  return Object.assign(new Error(message), { status });
}

export async function call(path, json) {
  const request = { headers: key ? { Authorization: `Bearer ${key}` } : {} };
  if (json) Object.assign(request, { method: "POST", body: JSON.stringify(json) });
  const response = await fetch(path, request).catch(() => Promise.reject(refusal(0)));
  if (!response.ok) throw refusal(response.status, await response.text());
  return response;
}

// XMLHttpRequest, since fetch does not tell an upload's progress. Resolves to the last event.
export function upload(file, { language, keywords }, { onSent, onDelta, signal }) {
  const form = new FormData();
  for (const [name, value] of Object.entries({ language, stream: true, response_format: "verbose_json", file })) {
    form.append(name, value);
  }
  for (const keyword of keywords) form.append("keywords[]", keyword);
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const request = new XMLHttpRequest();
    let read = 0;
    const readEvents = () => {
      const text = request.status === 200 ? request.responseText : "";
      for (let end; (end = text.indexOf("\n\n", read)) >= 0; read = end + 2) {
        const event = JSON.parse(text.slice(text.indexOf("{", read), end));
        if (event.error) reject(new Error(event.error.message));
        else if (event.type === "transcript.text.done") resolve(event);
        else onDelta(event);
      }
    };
    request.upload.onprogress = ({ loaded, total }) => onSent(loaded / total);
    request.onprogress = readEvents;
    request.onloadend = () => {
      readEvents();
      reject(refusal(request.status === 200 ? 0 : request.status, request.responseText));
    };
    signal.addEventListener("abort", () => request.abort());
    request.open("POST", "v1/audio/transcriptions");
    if (key) request.setRequestHeader("Authorization", `Bearer ${key}`);
    request.send(form);
  });
}

// A realtime session for 16-bit samples. `done` resolves once `finish` has settled the last words.
export function live(rate, { language, keywords }, onWords) {
  const escaped = encodeURIComponent(key).replace(/[()]/g, (mark) => `%${mark.charCodeAt(0).toString(16)}`);
  const address = new URL("v1/realtime", location.href).href.replace(/^http/, "ws");
  const socket = new WebSocket(address, ["realtime", ...(key ? [`openai-insecure-api-key.${escaped}`] : [])]);
  const opened = new Promise((resolve) => (socket.onopen = resolve));
  const send = (event) => opened.then(() => socket.send(JSON.stringify(event)));
  const input = { format: { type: "audio/pcm", rate }, transcription: { language, keywords }, turn_detection: null };
  send({ type: "session.update", session: { audio: { input }, include: ["speechconf.words"] } });
  let isFinishing = false;
  const done = new Promise((resolve, reject) => {
    socket.onclose = () => reject(new Error("The server is busy, or the connection to it was lost."));
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      if (event.type === "speechconf.words") onWords(event);
      else if (event.type === "error") reject(new Error(event.error.message));
      else if (isFinishing && event.type.endsWith(".completed")) resolve();
    };
  });
  return {
    done: done.finally(() => socket.close()),
    append(samples) {
      const audio = btoa(String.fromCharCode(...new Uint8Array(samples.buffer)));
      send({ type: "input_audio_buffer.append", audio });
    },
    finish() {
      isFinishing = true;
      send({ type: "input_audio_buffer.commit" });
    },
  };
}
