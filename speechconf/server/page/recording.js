// One recording's card: its progress, its player, its transcript and its downloads.

import { call } from "./api.js";
import { clock, Transcript } from "./transcript.js";

const FORMAT_NAMES = {
  txt: "Plain text",
  md: "Markdown",
  srt: "SRT subtitles",
  vtt: "WebVTT subtitles",
  tsv: "Table (TSV)",
  textgrid: "Praat TextGrid",
};

export const languageName = (code) => new Intl.DisplayNames("en", { type: "language" }).of(code);

export class Recording {
  static all = new Set();
  removed = new AbortController();
  language = null;
  seconds = 0;
  isBusy = true;
  isOnlyCopy = false;
  #saved = "[]";
  #card = document.querySelector("#recording").content.firstElementChild.cloneNode(true);

  constructor(name, extensions) {
    this.name = this.#part("h2").textContent = this.#card.ariaLabel = name;
    this.transcript = new Transcript(this.#part(".text"), this.#part("audio"), () => this.#refresh());
    this.extensions = extensions;
    for (const format of Object.keys(extensions)) {
      this.#part(".format").add(new Option(FORMAT_NAMES[format] ?? format.toUpperCase(), format));
    }
    this.#part(".next").onclick = () => this.transcript.nextDoubtful();
    this.#part(".correct").onclick = () => this.transcript.correct();
    this.#part(".download").onclick = () => this.#download().catch((error) => this.#warn(error.message));
    this.#part(".remove").onclick = () => this.remove();
    this.#part("audio").onerror = () => (this.#part("audio").hidden = true);
    document.querySelector("#recordings").prepend(this.#card);
    this.#card.scrollIntoView({ block: "nearest" });
    Recording.all.add(this);
  }

  #part(selector) {
    return this.#card.querySelector(selector);
  }

  #warn(message) {
    this.#part(".problem").textContent = message;
  }

  get hasUnsavedWork() {
    return this.isOnlyCopy || JSON.stringify(this.transcript.corrections) !== this.#saved;
  }

  setAudio(file) {
    Object.assign(this.#part("audio"), { src: URL.createObjectURL(file), hidden: false });
    this.#part(".save-audio").hidden = !this.isOnlyCopy;
    this.#part(".save-audio").onclick = () => this.#save(file, file.name);
  }

  // Without a fraction, the bar shows only that work goes on.
  progress(status, fraction) {
    if (this.#part(".status").textContent !== status) this.#part(".status").textContent = status;
    if (fraction === undefined) this.#part("progress").removeAttribute("value");
    else this.#part("progress").value = fraction;
    this.#refresh();
  }

  end(error, retry) {
    this.isBusy = false;
    this.#part("progress").hidden = true;
    this.#warn(error?.message ?? "");
    if (this.language === "und") this.#warn("The model seems not to know this language, so the text is guesswork.");
    this.#part(".status").textContent = error ? "Not finished" : "No speech was found";
    this.#part(".retry").hidden = !error;
    this.#part(".retry").onclick = () => retry();
    this.isComplete = !error;
    this.#refresh();
  }

  #refresh() {
    const { words, doubtful, hasCurrent, corrections } = this.transcript;
    this.#part(".next").disabled = !doubtful;
    this.#part(".correct").disabled = !hasCurrent;
    this.#part(".download").disabled = this.isBusy;
    if (!this.isComplete || !words.length) return;
    const status = [
      clock(this.seconds),
      this.language && this.language !== "und" && languageName(this.language),
      `${words.length.toLocaleString("en")} ${words.length === 1 ? "word" : "words"}`,
      doubtful && `${doubtful} doubtful`,
      corrections.length && `${corrections.length} corrected`,
    ];
    const text = status.filter(Boolean).map((part) => part.replace(" ", "\u00a0")).join(" · ");
    if (this.#part(".status").textContent !== text) this.#part(".status").textContent = text;
  }

  async #download() {
    const [format, corrections] = [this.#part(".format").value, JSON.stringify(this.transcript.corrections)];
    const { name, language, seconds: duration } = this;
    const response = await call("render", { format, name, language, duration, words: this.transcript.words });
    const stem = name.replace(/\.\w+$/, "");
    // With the type of plain text, a browser may add ".txt" to the name.
    this.#save(new Blob([await response.blob()]), `${stem}.${this.extensions[format]}`);
    this.#saved = corrections;
    if (this.isComplete && this.language !== "und") this.#warn("");
  }

  #save(blob, name) {
    const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: name });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    this.isOnlyCopy = false;
  }

  remove() {
    const what = this.isOnlyCopy ? "This recording has" : "Your corrections have";
    if (this.hasUnsavedWork && !confirm(`${what} not been downloaded, and will be lost. Remove “${this.name}”?`)) return;
    this.removed.abort();
    URL.revokeObjectURL(this.#part("audio").src);
    this.#card.remove();
    Recording.all.delete(this);
    document.querySelector("#choose").focus({ preventScroll: true });
  }
}
