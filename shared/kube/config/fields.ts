import { ConfigError } from '../errors.js';

function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Typed access to one mapping of a kubeconfig. Errors name the field, and never show its value. */
export class Fields {
  readonly #values: Record<string, unknown>;

  constructor(
    value: unknown,
    private readonly where: string,
  ) {
    const values = value ?? {};
    if (!isMapping(values)) throw new ConfigError(`${where} must be a mapping`);
    this.#values = values;
  }

  raw(key: string): unknown {
    return this.#values[key] ?? undefined;
  }

  keys(): string[] {
    return Object.keys(this.#values);
  }

  /** Undefined if absent or empty, which kubectl doesn't tell apart. */
  text(key: string): string | undefined {
    const value = this.raw(key) ?? '';
    if (typeof value !== 'string') throw this.#wrong(key, 'a string (put it in quotes)');
    return value || undefined;
  }

  flag(key: string): boolean {
    const value = this.raw(key) ?? false;
    if (typeof value === 'boolean') return value;
    // kubectl reads YAML 1.1, which has more words for true and false.
    if (typeof value === 'string' && /^(y|yes|on)$/i.test(value)) return true;
    if (typeof value === 'string' && /^(n|no|off)$/i.test(value)) return false;
    throw this.#wrong(key, 'true or false');
  }

  base64(key: string): string | undefined {
    const value = this.text(key)?.replace(/[\r\n]/g, '');
    if (value === undefined) return undefined;
    if (!/^[A-Za-z0-9+/]*={0,2}$/.test(value)) throw this.#wrong(key, 'base64');
    return Buffer.from(value, 'base64').toString();
  }

  texts(key: string): string[] {
    const values = this.#list(key);
    if (values.every((value) => typeof value === 'string')) return values;
    throw this.#wrong(key, 'a list of strings (put them in quotes)');
  }

  child(key: string): Fields {
    return new Fields(this.raw(key), `${this.where}: ${key}`);
  }

  children(key: string): Fields[] {
    return this.#list(key).map(
      (item, index) => new Fields(item, `${this.where}: ${key}[${index}]`),
    );
  }

  #list(key: string): unknown[] {
    const value = this.raw(key) ?? [];
    if (!Array.isArray(value)) throw this.#wrong(key, 'a list');
    return value;
  }

  #wrong(key: string, expected: string): ConfigError {
    return new ConfigError(`${this.where}: ${key} must be ${expected}`);
  }
}
