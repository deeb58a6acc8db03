const MAX_KEPT_LENGTH = 256;

/** A short stand-in for text that is only compared. It is FNV-1a, so it resists no attacker. */
export function digest(text: string): string {
  if (text.length <= MAX_KEPT_LENGTH) return text;
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++)
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return `${text.length}#${hash >>> 0}`;
}
