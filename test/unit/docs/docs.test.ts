import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { readCommandLine } from '../../../plugin/cli/command-line.js';
import { COMMANDS } from '../../../plugin/commands/index.js';
import { REFERENCE, referencePage } from '../../../scripts/reference.js';
import { projectPath } from '../../support/index.js';

const pages = ['README.md', ...readdirSync(projectPath('docs')).map((name) => `docs/${name}`)];
const read = (page: string) => readFileSync(projectPath(page), 'utf8');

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
    const blocks = pages.flatMap((page) => read(page).match(/^```sh\n.*?^```/gms) ?? []);
    const lines = blocks.flatMap(
      (block) => block.match(/(?<=^kubectl lease ).*?(?= \| | +# |$)/gm) ?? [],
    );
    expect(lines).to.have.length.above(20);
    for (const line of lines) {
      const words = line.match(/"[^"]*"|\S+/g)!.map((word) => word.replaceAll('"', ''));
      expect(() => readCommandLine(COMMANDS, words), line).to.not.throw();
    }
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
