/** The fewest insertions, deletions, changes and swaps of neighbours that turn `a` into `b`. */
function distance(a: string, b: string): number {
  const rows = [Array.from({ length: b.length + 1 }, (_, j) => j)];
  const at = (i: number, j: number): number => rows[i]?.[j] ?? Infinity;
  for (let i = 1; i <= a.length; i++) {
    const row = (rows[i] = [i]);
    for (let j = 1; j <= b.length; j++) {
      const isSwap = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      const change = at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]);
      const swap = isSwap ? at(i - 2, j - 2) + 1 : Infinity;
      row[j] = Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, change, swap);
    }
  }
  return at(a.length, b.length);
}

/** The words that `typed` is most likely a slip for, or the start of. */
export function nearest(typed: string, words: readonly string[]): string[] {
  const text = typed.toLowerCase();
  const limit = text.length > 4 ? 2 : 1;
  const costOf = (word: string): number => {
    if (text.length > 1 && word.startsWith(text)) return 0;
    return Math.abs(word.length - text.length) > limit ? Infinity : distance(text, word);
  };
  const least = Math.min(limit, ...words.map(costOf));
  return words.filter((word) => costOf(word) === least);
}
