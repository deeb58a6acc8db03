import { KEY_PREFIX } from '../product.js';
import { InputError, quote } from './input-error.js';

type Labels = Readonly<Record<string, string>>;

export const MAX_NAME_LENGTH = 253;
export const MAX_LABEL_LENGTH = 63;
const MAX_TEXT_LENGTH = 1024;
const MAX_SELECTOR_LENGTH = 4096;

const DNS_LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const LABEL_WORD = /^[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$/;

export function isName(text: string): boolean {
  return text.length <= MAX_NAME_LENGTH && text.split('.').every((part) => DNS_LABEL.test(part));
}

export function isNamespace(text: string): boolean {
  return text.length <= MAX_LABEL_LENGTH && DNS_LABEL.test(text);
}

export function checkName(text: string): string {
  if (isName(text)) return text;
  throw new InputError(
    `invalid name ${quote(text)}: use at most ${MAX_NAME_LENGTH} lower-case letters, digits, "-" and ".", with a letter or digit at each end`,
  );
}

export function checkNamespace(text: string): string {
  if (isNamespace(text)) return text;
  throw new InputError(
    `invalid namespace ${quote(text)}: use at most ${MAX_LABEL_LENGTH} lower-case letters, digits and "-", with a letter or digit at each end`,
  );
}

/** Checks a holder or a reason. */
export function checkText(what: string, text: string): string {
  if (text.trim() === '') throw new InputError(`the ${what} must not be empty`);
  if (text.length > MAX_TEXT_LENGTH) {
    throw new InputError(`the ${what} is longer than ${MAX_TEXT_LENGTH} characters`);
  }
  return text;
}

export function isLabelValue(text: string): boolean {
  return text === '' || (text.length <= MAX_LABEL_LENGTH && LABEL_WORD.test(text));
}

function isLabelKey(text: string): boolean {
  const slash = text.indexOf('/');
  const word = text.slice(slash + 1);
  return word !== '' && isLabelValue(word) && (slash < 0 || isName(text.slice(0, slash)));
}

/** Checks labels that a user wants on a Lease. Ours are refused, unless they are `allowed`. */
export function checkLabels(labels: Labels, allowed: readonly string[] = []): Labels {
  for (const [key, value] of Object.entries(labels)) {
    if (!isLabelKey(key) || !isLabelValue(value)) {
      throw new InputError(
        `invalid label ${quote(`${key}=${value}`)}: keys and values take at most ${MAX_LABEL_LENGTH} letters, digits, "-", "_" and ".", with a letter or digit at each end`,
      );
    }
    if (key.startsWith(KEY_PREFIX) && !allowed.includes(key)) {
      throw new InputError(`the label ${quote(key)} is reserved, and cannot be set here`);
    }
  }
  return labels;
}

function parsePair(what: string, text: string): [string, string] {
  const equals = text.indexOf('=');
  if (equals < 0) throw new InputError(`invalid ${what} ${quote(text)}: write it as key=value`);
  return [text.slice(0, equals), text.slice(equals + 1)];
}

/** Reads `key=value` pairs, of which one argument may hold several, split by commas. */
export function parseLabels(texts: readonly string[]): Labels {
  const pairs = texts.flatMap((text) => text.split(','));
  return Object.fromEntries(pairs.map((pair) => parsePair('label', pair)));
}

/** Half of what the API server allows an object, since ours come beside them. */
const MAX_ANNOTATION_BYTES = 128 * 1024;

/** Checks annotations that a user wants on a Lease or a Namespace. */
export function checkAnnotations(annotations: Labels): Labels {
  let bytes = 0;
  for (const [key, value] of Object.entries(annotations)) {
    if (!isLabelKey(key) || typeof value !== 'string')
      throw new InputError(
        `invalid annotation ${quote(key)}: its key is written as a label's is, and its value is text`,
      );
    if (key.startsWith(KEY_PREFIX))
      throw new InputError(`the annotation ${quote(key)} is reserved, and cannot be set here`);
    bytes += Buffer.byteLength(key + value);
  }
  if (bytes > MAX_ANNOTATION_BYTES)
    throw new InputError(
      `the annotations are longer than ${MAX_ANNOTATION_BYTES / 1024} KiB in all`,
    );
  return annotations;
}

/** Reads one `key=value` from each argument. A value may hold commas. */
export function parseAnnotations(texts: readonly string[]): Labels {
  return Object.fromEntries(texts.map((text) => parsePair('annotation', text)));
}

function isRequirement(text: string): boolean {
  const [, key = '', rest = ''] = /^([^\s=!<>(]*)\s*(.*)$/s.exec(text) ?? [];
  if (key === '') return rest.startsWith('!') && isLabelKey(rest.slice(1).trim());
  const values =
    /^(?:==?|!=)(.*)$/s.exec(rest)?.slice(1) ??
    /^(?:not)?in\s*\((.*)\)$/s.exec(rest)?.[1]?.split(',');
  const isValid =
    values?.every((value) => isLabelValue(value.trim())) ?? /^([<>]\s*\d+)?$/.test(rest);
  return isValid && isLabelKey(key);
}

export function checkSelector(text: string): string {
  // An unset shell variable must not come to mean "everything".
  if (text.trim() === '') throw new InputError('the selector must not be empty');
  if (text.length > MAX_SELECTOR_LENGTH) {
    throw new InputError(`the selector is longer than ${MAX_SELECTOR_LENGTH} characters`);
  }
  // A comma inside parentheses parts values, not requirements.
  if (text.split(/,(?![^(]*\))/).every((part) => isRequirement(part.trim()))) return text;
  throw new InputError(
    `invalid selector ${quote(text)}: write it like app=web, tier!=db, "env in (a,b)" or "!canary", with commas between`,
  );
}
