// The chosen pixel: its sketch and fit along the ray, and harmonic by harmonic.

import { THEME, blank, stroke } from "./dom.js";
import { roundStep, ticks } from "./numbers.js";

const MARGIN = { left: 38, right: 8, top: 18, bottom: 18 };
const held = new Map(); // each canvas's top value

/** How well the sketch and the fit match one surface at each distance, with a line at each surface. */
export function drawMatch(canvas, arrays, surfaces, unit) {
  const { pixel_distance: distance, pixel_match: measured, pixel_fitted_match: fitted } = arrays;
  if (!distance) return void blank(canvas);
  const top = steadyTop(canvas, [...measured, ...fitted].map((value) => Math.max(value, -2 * value)));
  const span = [distance[0], distance.at(-1)];
  const { pen, x, y, width } = axes(canvas, "Share of the photons that one surface explains", span, [-top / 2, top]);
  for (const tick of ticks(...span, width / 80)) label(pen, `${tick} ${unit}`, x(tick), y(-top / 2));
  stroke(pen, THEME.faint, surfaces.map(([at]) => [[x(at), y(top)], [x(at), y(-top / 2)]]));
  const curve = (values) => [Array.from(values, (value, k) => [x(distance[k]), y(value)])];
  stroke(pen, THEME.measured, curve(measured));
  stroke(pen, THEME.fitted, curve(fitted));
}

/** Each part of the sketch with two standard deviations of its noise, and the fit's as a dash. */
export function drawParts(canvas, arrays, harmonics) {
  const { pixel_sketch: sketch, pixel_fitted: fitted, pixel_noise: noise } = arrays;
  if (!sketch) return void blank(canvas);
  const top = steadyTop(canvas, sketch.map((part, k) => Math.abs(part) + 2 * noise[k]));
  const title = "Real and imaginary part of each harmonic, ± 2σ";
  const { pen, x, y, width } = axes(canvas, title, [0, harmonics.length], [-top, top]);
  const every = Math.ceil((30 * harmonics.length) / width), dash = Math.min(8, (x(1) - x(0)) / 7);
  harmonics.forEach((harmonic, k) => k % every || label(pen, harmonic, x(k + 0.5), y(-top)));
  const places = Array.from(sketch, (_, k) => x((k >> 1) + (k % 2 ? 0.67 : 0.33)));
  const bar = (at, k) => [-2, 2].map((sigmas) => [at, y(sketch[k] + sigmas * noise[k])]);
  stroke(pen, THEME.measured, places.map(bar));
  stroke(pen, THEME.fitted, places.map((at, k) => [[at - dash, y(fitted[k])], [at + dash, y(fitted[k])]]), 2);
  pen.beginPath();
  places.forEach((at, k) => pen.roundRect(at - 2.5, y(sketch[k]) - 2.5, 5, 5, 2.5));
  Object.assign(pen, { fillStyle: THEME.measured }).fill();
}

/** The top of an axis, which stays while `values` fill a good part of it. */
function steadyTop(canvas, values) {
  const most = Math.max(1e-3, ...values), top = held.get(canvas), step = roundStep(most / 5);
  if (!(most <= top && most > top / 3)) held.set(canvas, Math.ceil((1.1 * most) / step) * step);
  return held.get(canvas);
}

function axes(canvas, title, [left, right], [low, high]) {
  const { pen, width, height } = blank(canvas);
  const x = (value) => MARGIN.left + ((value - left) / (right - left)) * (width - MARGIN.left - MARGIN.right);
  const y = (value) => MARGIN.top + ((high - value) / (high - low)) * (height - MARGIN.top - MARGIN.bottom);
  const levels = ticks(low, high, 5), level = (value) => Math.round(y(value)) + 0.5;
  stroke(pen, THEME.line, levels.map((value) => [[x(left), level(value)], [x(right), level(value)]]));
  Object.assign(pen, { fillStyle: THEME.faint }).fillText(title, MARGIN.left, 10);
  pen.textAlign = "right";
  for (const value of levels) pen.fillText(value, MARGIN.left - 6, y(value) + 4);
  return { pen, x, y, width };
}

function label(pen, text, x, y) {
  Object.assign(pen, { textAlign: "center" }).fillText(text, x, y + 14);
}
