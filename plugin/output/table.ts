import stringWidth from 'string-width';
import { escapeText } from './escape.js';

/** As in kubectl's tables. */
const GAP = 3;

const COLOURS = { red: 31, green: 32, yellow: 33, grey: 90 };
export type Colour = keyof typeof COLOURS;

export function paint(text: string, colour: Colour | undefined): string {
  return colour ? `\x1b[${COLOURS[colour]}m${text}\x1b[0m` : text;
}

function widthOf(text: string): number {
  return /^[ -~]*$/.test(text) ? text.length : stringWidth(text);
}

/** Lines up rows. Its columns only ever widen, so rows printed later still fit those before. */
export class Table {
  readonly #widths: number[] = [];

  constructor(
    private readonly colourOf: (text: string, column: number) => Colour | undefined = () =>
      undefined,
  ) {}

  render(rows: readonly (readonly string[])[]): string {
    const safe = rows.map((row) => row.map(escapeText));
    for (const row of safe) {
      row.forEach((text, column) => {
        this.#widths[column] = Math.max(this.#widths[column] ?? 0, widthOf(text));
      });
    }
    return safe.map((row) => `${this.#line(row)}\n`).join('');
  }

  #line(row: readonly string[]): string {
    const cells = row.map((text, column) => {
      const room =
        column === row.length - 1 ? 0 : (this.#widths[column] ?? 0) - widthOf(text) + GAP;
      return paint(text, this.colourOf(text, column)) + ' '.repeat(room);
    });
    return cells.join('');
  }
}
