// Putting names, figures and times into words.

/**
 * A class's name. A class is held as its JSON text, so that no integer is rounded.
 * @param {string} label
 * @returns {string}
 */
export const nameOf = (label) => (label.startsWith('"') ? JSON.parse(label) : label);

export const alphabetical = new Intl.Collator(undefined, { numeric: true }).compare;

/**
 * "1 camera" or "1,200 cameras".
 * @param {number} n
 * @param {string} noun
 */
export function count(n, noun, plural = noun + (noun.endsWith("s") ? "es" : "s")) {
  return `${n.toLocaleString("en")} ${n === 1 ? noun : plural}`;
}

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;

/**
 * A message as a sentence, with a full stop. Only a plain first word gets a capital.
 * @param {string} text
 */
export function sentence(text) {
  const capitalised = text.replace(/^(?!streamda)[a-z](?=[a-z]*[ ,])/, (x) => x.toUpperCase());
  return /[.!?…]$/.test(text) ? capitalised : `${capitalised}.`;
}

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
const RELATIVE = new Intl.RelativeTimeFormat("en");
const ABSOLUTE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/**
 * "3 hours ago".
 * @param {number} time in seconds since 1970
 */
export function ago(time) {
  const age = Date.now() / 1000 - time;
  const [unit, seconds] = UNITS.find(([, length]) => age >= length) ?? [];
  return unit && seconds ? RELATIVE.format(-Math.floor(age / seconds), unit) : "just now";
}

/**
 * A date and time, in the browser's language and time zone.
 * @param {number} time in seconds since 1970
 */
export const moment = (time) => ABSOLUTE.format(1000 * time);

/** Letters that Unicode does not take apart into a plain letter and an accent. */
const PLAIN = new Map(
  Object.entries({ ø: "o", ł: "l", đ: "d", ı: "i", ß: "ss", æ: "ae", œ: "oe", ς: "σ" }),
);

/** @param {string} text */
const folded = (text) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/\p{M}/gu, "")
    .replace(/\P{ASCII}/gu, (letter) => PLAIN.get(letter) ?? letter);

/**
 * Whether a text contains what was typed, whatever the case and the accents.
 * @param {string} text
 * @param {string} typed
 */
export const matches = (text, typed) => folded(text).includes(folded(typed.trim()));

/**
 * The items whose name contains what was typed: the exact name first, then names that begin with
 * it, then names with a word that does. Items that match equally well keep their order.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => string} textOf
 * @param {string} typed
 */
export function search(items, textOf, typed) {
  const part = folded(typed.trim());
  const ranked = items.map((item) => {
    const [text, whole] = [textOf(item), folded(textOf(item))];
    const rank = [
      text === typed || !part,
      text.normalize() === typed.trim().normalize(),
      whole === part,
      whole.startsWith(part),
      whole.split(/[^\p{L}\p{N}]+/u).some((word) => word.startsWith(part)),
      whole.includes(part),
    ].indexOf(true);
    return { item, rank };
  });
  const found = ranked.filter(({ rank }) => rank >= 0);
  return found.sort((a, b) => a.rank - b.rank).map(({ item }) => item);
}
