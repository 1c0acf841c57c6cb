// What the page can change: a running board's settings, and the place in a recording.

import { announce, element, write } from "./dom.js";

const [harmonics, bits, apply, position, play] = ["harmonics", "bits", "apply", "position", "play"].map(element);
let settings = ""; // those last put in the form, which is otherwise left to the user
let playing = false, index = 0, dragging = false;
let wanted = null; // the newest place that the viewer has not confirmed

export function showControls({ source, frame }) {
  element("settings").hidden = !(source.live && frame);
  element("player").hidden = source.live || source.frames < 2 || !frame;
  if (!frame) return;
  const list = frame.config.harmonics, now = `${list} ${frame.config.word_bits}`;
  if (now !== settings) {
    const counted = list.every((harmonic, k) => harmonic === k + 1);
    harmonics.value = counted ? list.length : list.join(",") + (list.length === 1 ? "," : "");
    bits.value = frame.config.word_bits;
    settings = now;
  }
  if (source.live) return;
  ({ playing } = source);
  ({ index } = frame);
  position.max = source.frames - 1;
  if (!dragging && (playing || document.activeElement !== position)) position.value = index;
  write(play, playing ? "Pause" : "Play");
  const time = frame.time_s ? ` · ${new Date(1000 * frame.time_s).toISOString().slice(11, 23)} UTC` : "";
  write(element("place"), `${String(index).padStart(position.max.length, "\u2007")} / ${position.max}${time}`);
}

/** A refusal stays on show until the next command. */
async function send(command, body) {
  const refusal = await fetch(command, { method: "POST", body: JSON.stringify(body) }).then(
    (response) => response.text(),
    () => "The viewer did not answer.",
  );
  announce(element("refusal"), refusal);
}

/** One request at a time, and then only the newest place, so that scrubbing builds no queue and keeps its order. */
async function seek(place) {
  const sending = wanted;
  wanted = place;
  playing = place.playing;
  while (wanted && !sending) {
    const sent = wanted;
    await send("seek", sent);
    if (wanted === sent) wanted = null;
  }
}

element("settings").onsubmit = async (event) => {
  event.preventDefault();
  apply.disabled = true;
  await send("configure", { harmonics: harmonics.value, bits: bits.valueAsNumber });
  apply.disabled = false;
};
position.onpointerdown = () => (dragging = true);
position.onpointerup = position.onpointercancel = () => (dragging = false);
position.oninput = () => seek({ index: position.valueAsNumber, playing: false });
play.onclick = () => seek({ index: (position.value = index), playing: !playing });
addEventListener("keydown", (event) => {
  if (event.key !== " " || element("player").hidden || event.target.matches("button, select")) return;
  event.preventDefault();
  play.click();
});
