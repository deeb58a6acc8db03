import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { readCommandLine } from '../../../plugin/cli/command-line.js';
import { COMMANDS } from '../../../plugin/commands/index.js';
import { REFERENCE, referencePage } from '../../../scripts/reference.js';
import { codeBlocks, docPages, projectPath, recipe } from '../../support/index.js';

const pages = docPages();
const read = (page: string) => readFileSync(projectPath(page), 'utf8');
const shellBlocks = codeBlocks().filter(({ language }) =>
  /^(sh|bash|shell|console)$/.test(language),
);

function anchorsOf(page: string) {
  const headings = [...read(page).matchAll(/^#+ (.*)/gm)];
  return headings.map(([, text]) =>
    text
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

describe('the docs', () => {
  it('have a command reference that is the same as --help', () => {
    const page = readFileSync(REFERENCE, 'utf8');
    expect(page, 'run `npm run docs`').to.equal(referencePage());
    expect(page.match(/^## .*/gm)).to.deep.equal(COMMANDS.map(({ name }) => `## ${name}`));
  });

  it('show only command lines that the plugin accepts', () => {
    const lines = shellBlocks.flatMap(
      ({ text }) =>
        text
          .replaceAll('\\\n', '')
          .match(/(?<=^(?:exec )?kubectl lease ).*?(?= \|\|? | +# |$)/gm) ?? [],
    );
    expect(lines).to.have.length.above(20);
    for (const line of lines) {
      const expanded = line.replace(/\$\w+/g, 'x');
      const words = expanded.match(/"[^"]*"|\S+/g)!.map((word) => word.replaceAll('"', ''));
      expect(() => readCommandLine(COMMANDS, words), line).to.not.throw();
    }
  });

  it('mark each shell block as a recipe, or as not run', () => {
    const unmarked = shellBlocks.filter(({ name, whyNotRun }) => !name && !whyNotRun);
    expect(unmarked.map(({ page, text }) => `${page}: ${text}`)).to.eql([]);
  });

  it('have just the recipes that the tests run', () => {
    const sources = readdirSync(projectPath('test'), { recursive: true, encoding: 'utf8' })
      .filter((name) => name.endsWith('.ts'))
      .map((name) => read(`test/${name}`));
    const run = new Set(sources.join().match(/(?<=\brecipe\(')[\w-]+(?='\))/g));
    const shown = new Set(codeBlocks().flatMap(({ name }) => name ?? []));
    expect([...shown].sort()).to.eql([...run].sort());
    // It throws if two pages disagree.
    for (const name of shown) recipe(name);
  });

  it('have no broken link', () => {
    for (const page of pages) {
      for (const [, path, anchor] of read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)) {
        const target = path ? join(dirname(page), path) : page;
        expect(existsSync(projectPath(target)), `${page}: ${path}`).to.equal(true);
        if (anchor) expect(anchorsOf(target), page).to.include(anchor);
      }
    }
  });

  it('are all listed in the README', () => {
    for (const page of pages.slice(1)) expect(read('README.md')).to.contain(`](${page})`);
  });
});
