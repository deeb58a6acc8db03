import stringWidth from 'string-width';
import { clamp } from '../../shared/math/clamp.js';
import { escapeText } from '../../shared/text/escape.js';

/** As in kubectl's tables. */
const GAP = 3;
const MIN_WIDTH = 3;
/** The gap in a table that is too wide. */
const NARROW_GAP = 2;

const COLOURS = { red: 31, green: 32, yellow: 33, grey: 90 };
export type Colour = keyof typeof COLOURS;

export function paint(text: string, colour: Colour | undefined): string {
  return colour ? `\x1b[${COLOURS[colour]}m${text}\x1b[0m` : text;
}

function widthOf(text: string): number {
  return /^[ -~]*$/.test(text) ? text.length : stringWidth(text);
}

/** Leaves out the middle, since names that begin alike tend to differ at the end. */
function shortened(text: string, width: number): string {
  if (widthOf(text) <= width) return text;
  // client-go's electors end their identity with a UUID, which tells a reader nothing.
  const stem = text.replace(/_[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/, '');
  if (widthOf(stem) < width) return `${stem}…`;
  const characters = [...stem];
  const head = characters.slice(0, width);
  const tail = characters.slice(-Math.floor(width / 3));
  while (widthOf(tail.join('')) > width / 3) tail.shift();
  const joined = (): string => `${head.join('')}…${tail.join('')}`;
  while (widthOf(joined()) > width) head.pop();
  return joined();
}

/** How to make a table fit. */
export interface Fit {
  readonly width: number;
  /** Each narrows one column, to no less than a width. They apply in turn, as far as needed. */
  readonly cuts: readonly (readonly [column: number, minimum: number])[];
}

/** Lines up rows. Unless they must be cut to fit, its columns only ever widen. */
export class Table {
  readonly #widths: number[] = [];

  constructor(
    private readonly colourOf: (text: string, column: number) => Colour | undefined = () =>
      undefined,
    private readonly fit: Fit = { width: Infinity, cuts: [] },
  ) {}

  render(rows: readonly (readonly string[])[]): string {
    const safe = rows.map((row) => row.map(escapeText));
    for (const row of safe) {
      row.forEach((text, column) => {
        this.#widths[column] = Math.max(this.#widths[column] ?? MIN_WIDTH, widthOf(text));
      });
    }
    const widths = [...this.#widths];
    const excess = (gap: number): number =>
      widths.reduce((sum, width) => sum + width + gap, -gap) - this.fit.width;
    const gap = excess(GAP) > 0 ? NARROW_GAP : GAP;
    for (const [column, minimum] of this.fit.cuts) {
      const width = widths[column] ?? 0;
      widths[column] = clamp(width - excess(gap), minimum, width);
    }
    return safe.map((row) => `${this.#line(row, widths, gap)}\n`).join('');
  }

  #line(row: readonly string[], widths: readonly number[], gap: number): string {
    const cells = row.map((whole, column) => {
      const width = widths[column] ?? 0;
      const text = width === this.#widths[column] ? whole : shortened(whole, width);
      const room = column === row.length - 1 ? 0 : width - widthOf(text) + gap;
      return paint(text, this.colourOf(text, column)) + ' '.repeat(room);
    });
    return cells.join('');
  }
}
