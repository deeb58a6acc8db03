import { readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { expect } from 'chai';
import { loadAll } from 'js-yaml';
import { Metrics } from '../../../webhook/metrics.js';
import { cluster, projectPath, recipe, run, succeed, tempDirectory } from '../../support/index.js';

const page = readFileSync(projectPath('docs/server.md'), 'utf8');
const metricNames = new Metrics().registry.getMetricsAsArray().map(({ name }) => name);

function rowsStartingWith(pattern: RegExp) {
  const rows = page.split('\n').map((line) => line.replaceAll('`', '').split('|').slice(1, -1));
  return rows.map((row) => row.map((cell) => cell.trim())).filter(([first]) => pattern.test(first));
}

describe("the server's pages", () => {
  it("lists the flags, defaults and meanings that the server's --help does", async () => {
    const help = await succeed(run(process.execPath, [projectPath('dist/webhook.cjs'), '--help']));
    const flags = [
      ...help.matchAll(/^ +(--\S+) +(.+?)(?: +\[boolean\])?(?: +\[default: "(.*)"\])?$/gm),
    ];
    const expected = flags.map(([, flag, meaning, fallback = '']) => [flag, fallback, meaning]);
    expect(expected).to.have.length(help.match(/^ +--/gm)!.length);
    expect(rowsStartingWith(/^--\w/)).to.have.deep.members(expected);
  });

  it('lists the metrics that the server has', () => {
    const listed = rowsStartingWith(/^(kubectl_lease|process)_/).map(([name]) => name);
    expect(listed).to.have.members(metricNames);
  });

  it('shows an overlay that renders, with alerts that name only real metrics', async () => {
    const directory = realpathSync(tempDirectory());
    const manifests = relative(directory, projectPath('manifests'));
    const overlay = recipe('overlay').replaceAll('../manifests', manifests);
    writeFileSync(join(directory, 'kustomization.yaml'), overlay);
    const rendered = loadAll(await cluster().kubectl(['kustomize', directory]));
    const textOf = (kind: string) =>
      JSON.stringify(rendered.find((object) => (object as { kind: string }).kind === kind));

    expect(textOf('Deployment')).to.include('"--dry-run"');
    expect(textOf('ServiceMonitor')).to.include('"port":"metrics"');
    const named = textOf('PrometheusRule').match(/kubectl_lease_\w+/g)!;
    expect(metricNames).to.include.members(named.map((name) => name.replace(/_bucket$/, '')));
  });
});
