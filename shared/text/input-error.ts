/** The caller's input is wrong. Thrown before anything is changed. */
export class InputError extends Error {
  override readonly name = 'InputError';
}

/** Quotes text for a message, cut short so that a huge value cannot flood the terminal. */
export function quote(text: string): string {
  return JSON.stringify(text.length > 100 ? `${text.slice(0, 100)}...` : text);
}
