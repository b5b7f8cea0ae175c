// A transcript's words on the page: the current one, the doubtful ones, and their corrections.

// On read speech, this marks about one word in twenty, and most of the wrong ones.
const DOUBTFUL_BELOW = 0.8;
const PARAGRAPH_PAUSE_SECONDS = 2;
const PARAGRAPH_WORDS = 60;

export function clock(seconds) {
  const time = new Date(1000 * seconds).toISOString().slice(11, 19);
  return time.replace(/^(00:)?0?/, "");
}

export class Transcript {
  words = [];
  #spans = [];
  #originals = [];
  #current = -1;
  #partial = Object.assign(document.createElement("span"), { className: "partial" });

  constructor(element, audio, onChange) {
    Object.assign(this, { element, audio, onChange });
    const indexOf = (event) => this.#spans.indexOf(event.target);
    element.onclick = (event) => this.goTo(indexOf(event));
    element.ondblclick = (event) => this.correct(indexOf(event));
    element.onkeydown = (event) => this.#onKey(event, indexOf(event));
    audio.ontimeupdate = () => audio.paused || this.#follow();
    audio.onseeked = () => this.#follow();
    audio.onplay = () => {
      const frame = () => audio.paused || (this.#follow(), requestAnimationFrame(frame));
      frame();
    };
  }

  get doubtful() {
    return this.words.filter(isDoubtful).length;
  }

  get hasCurrent() {
    return this.#current >= 0;
  }

  add(words, partial = []) {
    for (const word of words) {
      const span = Object.assign(document.createElement("span"), { tabIndex: this.words.length ? -1 : 0 });
      span.setAttribute("role", "button");
      this.#paragraphFor(word).append(span, " ");
      this.#spans.push(span);
      this.#originals.push(word.word);
      this.#show(this.words.push(word) - 1);
    }
    this.#partial.textContent = partial.map(({ word }) => word).join(" ");
    if (partial.length) (this.element.lastElementChild ?? this.#paragraphFor(partial[0])).append(this.#partial);
  }

  #paragraphFor(word) {
    const [last, paragraph] = [this.words.at(-1), this.element.lastElementChild];
    const isFull = () => paragraph.childElementCount >= PARAGRAPH_WORDS * (/[.?!]$/.test(last.word) ? 1 : 3);
    if (paragraph && !(last && (word.start - last.end >= PARAGRAPH_PAUSE_SECONDS || isFull()))) return paragraph;
    const next = this.element.appendChild(document.createElement("p"));
    next.dataset.time = clock(word.start);
    return next;
  }

  #show(index) {
    const [word, span, original] = [this.words[index], this.#spans[index], this.#originals[index]];
    span.textContent = word.word || original;
    span.title = word.word !== original ? `Was: ${original}` : isDoubtful(word) ? "Doubtful" : "";
    const classes = {
      word: true,
      doubtful: isDoubtful(word),
      corrected: word.word && word.word !== original,
      deleted: !word.word,
    };
    for (const [name, applies] of Object.entries(classes)) span.classList.toggle(name, Boolean(applies));
  }

  // The transcript is one stop of the Tab key, which is the current word.
  #mark(index) {
    const [before, span] = [this.#spans[Math.max(0, this.#current)], this.#spans[index]];
    if (!span || index === this.#current) return;
    before.classList.remove("current");
    span.classList.add("current");
    [before.tabIndex, span.tabIndex, this.#current] = [-1, 0, index];
    if (document.activeElement === before) span.focus({ preventScroll: true });
    this.onChange();
  }

  // The page scrolls along only while the reader has the current word in view.
  #follow() {
    const time = this.audio.currentTime + 0.01;
    if (this.words[this.#current]?.start <= time && this.words[this.#current].end > time) return;
    const top = this.#spans[this.#current]?.getBoundingClientRect().top;
    const index = this.words.findLastIndex(({ start }) => start <= time);
    if (index !== this.#current && top > 0 && top < innerHeight) this.#spans[index]?.scrollIntoView({ block: "nearest" });
    this.#mark(index);
  }

  goTo(index) {
    if (!this.words[index]) return;
    this.#mark(index);
    this.#spans[index].focus();
    this.audio.currentTime = this.words[index].start;
  }

  nextDoubtful() {
    const later = this.words.findIndex((word, index) => index > this.#current && isDoubtful(word));
    this.goTo(later < 0 ? this.words.findIndex(isDoubtful) : later);
  }

  correct(index = this.#current) {
    const [word, span] = [this.words[index], this.#spans[index]];
    if (!word || span.hidden) return;
    this.audio.pause();
    const input = Object.assign(document.createElement("input"), { value: word.word, maxLength: 2000 });
    input.ariaLabel = `Correct “${this.#originals[index]}”`;
    input.autocapitalize = "off";
    const close = (isKept) => {
      input.onblur = null;
      const text = input.value.trim();
      if (isKept) Object.assign(word, { word: text, probability: 1 });
      input.remove();
      span.hidden = false;
      this.#show(index);
      this.onChange();
    };
    input.onblur = () => close(input.value !== word.word);
    input.onkeydown = (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      close(event.key === "Enter");
      span.focus();
    };
    span.after(input);
    span.hidden = true;
    input.focus();
    input.select();
  }

  // Includes what is being typed.
  get corrections() {
    const changed = this.words.flatMap(({ word }, index) => (word === this.#originals[index] ? [] : [[index, word]]));
    const typed = this.element.querySelector("input")?.value;
    return typed === undefined ? changed : [...changed, typed];
  }

  #onKey(event, index) {
    const action = {
      ArrowLeft: () => this.goTo(index - 1),
      ArrowRight: () => this.goTo(index + 1),
      Home: () => this.goTo(0),
      End: () => this.goTo(this.words.length - 1),
      Enter: () => this.correct(index),
      " ": () => (this.audio.paused ? this.audio.play().catch(() => {}) : this.audio.pause()),
      n: () => this.nextDoubtful(),
      N: () => this.nextDoubtful(),
    }[event.key];
    if (index < 0 || !action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}

function isDoubtful({ probability }) {
  return probability < DOUBTFUL_BELOW;
}
