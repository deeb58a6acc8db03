const MAX_LISTED = 10;

/** `a, b, c`, or the first few `and 12 more`. */
export function listSome(words: readonly string[], most = MAX_LISTED): string {
  const rest = words.length - most;
  return words.slice(0, most).join(', ') + (rest > 0 ? ` and ${rest} more` : '');
}
