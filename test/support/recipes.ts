// The code blocks of the README and the docs. A comment above a block gives it a name, by which a
// test runs it, or says why none does: see "Recipes" in docs/development.md.

import { chmodSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { projectPath } from '../../scripts/control-plane/project.js';
import { startCommand, type CommandOptions } from './commands.js';

const BLOCK = /(?:<!-- (recipe|not run): ([^\n]+) -->\s+?)?^( *)```(\w*)\n(.*?)^\3```$/gms;

export function docPages() {
  const files = readdirSync(projectPath('docs'), { recursive: true, encoding: 'utf8' });
  return [
    'README.md',
    'CHANGELOG.md',
    ...files.filter((name) => name.endsWith('.md')).map((name) => `docs/${name}`),
  ];
}

export function codeBlocks() {
  return docPages().flatMap((page) =>
    [...readFileSync(projectPath(page), 'utf8').matchAll(BLOCK)].map(
      ([, marker, words, indent, language, text]) => ({
        page,
        language,
        text: text.replace(new RegExp(`^${indent}`, 'gm'), ''),
        name: marker === 'recipe' ? words : undefined,
        whyNotRun: marker === 'not run' ? words : undefined,
      }),
    ),
  );
}

/** The block of this name. Several pages may show it, if they agree. */
export function recipe(name: string) {
  const texts = new Set(codeBlocks().flatMap((block) => (block.name === name ? [block.text] : [])));
  if (texts.size !== 1) throw new Error(`the docs have ${texts.size} texts for the recipe ${name}`);
  return [...texts][0];
}

/** Runs a script as a CI system runs a step. */
export function startScript(script: string, options?: CommandOptions) {
  return startCommand('bash', ['-ec', script], options);
}

/** Writes a checkout for a recipe to work in. An object is written as JSON, which is also YAML. */
export function writeFiles(directory: string, files: Record<string, string | object>) {
  for (const [name, content] of Object.entries(files)) {
    const path = join(directory, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, typeof content === 'string' ? content : JSON.stringify(content));
    chmodSync(path, 0o755);
  }
  return directory;
}
