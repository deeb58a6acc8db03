// Which unquoted words are numbers to kubectl, whose YAML library hands them to Go's own parsers.

const INTEGER = /^[-+]?(0[0-7]*|[1-9]\d*|0[xX][\da-fA-F]+|0[oO][0-7]+|0[bB][01]+)$|^0b[-+][01]+$/;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
/** A repeated group would overflow the stack on a long word. */
const FRACTION = /^\.\d[\d_]*(e[-+]?\d[\d_]*)?$/i;
/** After a leading dot, an underscore must stand between two digits. */
const LOOSE_UNDERSCORE = /_(?!\d)/;
/** Most numbers are like this, and need no BigInt. */
const SMALL_DECIMAL = /^(0|[1-9]\d{0,14})$/;
/** More than 64 bits take in any base. */
const MAX_DIGITS = 80;

function integerIn(plain: string): number | bigint | undefined {
  if (plain.length > MAX_DIGITS || !INTEGER.test(plain)) return undefined;
  const size = BigInt(plain.replace(/[-+]/, '').replace(/^0(?=\d)/, '0o'));
  const value = plain.includes('-') ? -size : size;
  if (value < -(2n ** 63n) || value >= 2n ** (/[-+]/.test(plain) ? 63n : 64n)) return undefined;
  return Number.isSafeInteger(Number(value)) ? Number(value) : value;
}

/** Undefined for text. A float that overflows, as a commit's hash may, is text. */
export function yamlNumber(word: string): number | bigint | undefined {
  if (SMALL_DECIMAL.test(word)) return Number(word);
  const isFraction = FRACTION.test(word) && !LOOSE_UNDERSCORE.test(word);
  if (!/^[-+\d]/.test(word) && !isFraction) return undefined;
  const plain = word.replaceAll('_', '');
  const isFloat = FLOAT.test(plain) && Number.isFinite(Number(plain));
  return integerIn(plain) ?? (isFloat ? Number(plain) : undefined);
}
