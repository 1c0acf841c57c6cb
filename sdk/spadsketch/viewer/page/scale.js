// A colour scale that holds still, so that a colour means the same from one frame to the next.

import { element, write } from "./dom.js";
import { roundStep, sampled, tidy } from "./numbers.js";

const SAMPLES = 2000; // values that decide the span
const LOOK_MS = 200; // between two looks at the values
const PATIENCE_MS = 1500; // the scale moves only after it has been wrong for this long

export class Scale {
  low = 0;
  high = 1;
  #unit = null;
  #bulk = null;
  #painted = null;
  #suitedAt = 0;
  #lookedAt = 0;

  /** Adds its bar to `root`. `colours` holds 256 of RGBA. `changed` is called when the user moves the scale. */
  constructor(root, colours, changed, { fromZero = false } = {}) {
    root.append(element("scale").content.cloneNode(true));
    this.colours = colours;
    this.fromZero = fromZero;
    this.inputs = [root.querySelector(".low"), root.querySelector(".high")];
    this.button = root.querySelector(".scale button");
    this.label = root.querySelector(".unit");
    const bar = new ImageData(new Uint8ClampedArray(colours.slice().buffer), 256);
    root.querySelector(".bar").getContext("2d").putImageData(bar, 0, 0);
    for (const input of this.inputs) {
      input.onchange = () => {
        const [low, high] = this.inputs.map((each) => each.valueAsNumber);
        this.button.setAttribute("aria-pressed", false);
        if (low < high) Object.assign(this, { low, high });
        changed();
      };
    }
    this.button.onclick = () => {
      this.button.setAttribute("aria-pressed", !this.automatic);
      if (this.automatic && this.#bulk) this.#fit();
      changed();
    };
  }

  get automatic() {
    return this.button.getAttribute("aria-pressed") === "true";
  }

  /** The colour of each value, or 0 for NaN. It lasts until the next call. */
  paint(values) {
    if (this.#painted?.length !== values.length) this.#painted = new Uint32Array(values.length);
    const { low, colours } = this, gain = 256 / (this.high - low), painted = this.#painted;
    for (let index = 0; index < values.length; index++) {
      const place = gain * (values[index] - low);
      painted[index] = place >= 255 ? colours[255] : place > 0 ? colours[place | 0] : place <= 0 ? colours[0] : 0;
    }
    return painted;
  }

  /** Takes note of the values on show, and says whether the scale has moved. */
  follow(values, unit, now) {
    if (unit === this.#unit && now - this.#lookedAt < LOOK_MS) return false;
    this.#lookedAt = now;
    this.#bulk = bulk(values, this.fromZero);
    if (this.#bulk && unit !== this.#unit) {
      write(this.label, (this.#unit = unit));
    } else {
      if (!this.#bulk || !this.automatic || this.#suits(...this.#bulk)) this.#suitedAt = now;
      if (now - this.#suitedAt < PATIENCE_MS) return false;
    }
    this.#suitedAt = now;
    this.#fit();
    return true;
  }

  #suits(low, high) {
    return this.low <= low && high <= this.high && high - low > (this.high - this.low) / 4;
  }

  #fit() {
    const [low, high] = this.#bulk, margin = (high - low) / 10, step = roundStep(margin / 2);
    this.low = this.fromZero ? 0 : tidy(Math.floor((low - margin) / step) * step);
    this.high = tidy(Math.ceil((high + margin) / step) * step);
    [this.inputs[0].value, this.inputs[1].value] = [this.low, this.high];
  }
}

/** From the 2nd to the 98th percentile, so that stray values do not take the scale; null if there is no value. */
function bulk(values, fromZero) {
  const finite = new Float32Array(values.length); // a loop is many times as fast as `filter`
  let count = 0;
  for (let index = 0; index < values.length; index++) {
    if (Number.isFinite(values[index])) finite[count++] = values[index];
  }
  if (!count) return null;
  const sample = Float32Array.from(sampled(finite.subarray(0, count), SAMPLES)).sort();
  const [low, high] = [0.02, 0.98].map((share) => sample[Math.round(share * (sample.length - 1))]);
  if (fromZero) return [0, Math.max(high, 1)];
  const lack = Math.max(0, (Math.abs(high) || 1) / 20 - (high - low)) / 2; // or a flat wall would show only its noise
  return [low - lack, high + lack];
}
