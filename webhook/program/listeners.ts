// The two listeners: the webhook over HTTPS, and the probes and metrics over plain HTTP.

import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import type { AddressInfo } from 'node:net';
import express, { type Express, type Request, type Response } from 'express';
import { matchingKey } from '../../shared/kube/config/tls.js';
import { BodyReader } from '../admission/body.js';
import type { Admit } from '../admission/handler.js';
import { formatReview, parseReview } from '../admission/review.js';
import type { KeyPair } from '../certs/issuer.js';
import type { Runtime } from '../runtime.js';

/** Longer than the API server's 90 s, so that we never close a connection as it is being used. */
const KEEP_ALIVE_MS = 120_000;
const REQUEST_TIMEOUT_MS = 10_000;
/** The API server has given up on any request that is older. */
const LAST_REQUEST_MS = 2000;

function newApp(): Express {
  // In any other mode, express puts stack traces in its replies.
  return express().set('env', 'production').disable('x-powered-by').disable('etag');
}

export class Listeners {
  readonly #webhook: https.Server;
  readonly #probes: http.Server;
  readonly #bodies = new BodyReader();
  #certificate: string | undefined;
  #draining = false;

  constructor(
    private readonly runtime: Runtime,
    private readonly admit: Admit,
  ) {
    this.#webhook = https.createServer(
      {
        keepAliveTimeout: KEEP_ALIVE_MS,
        requestTimeout: REQUEST_TIMEOUT_MS,
        handshakeTimeout: REQUEST_TIMEOUT_MS,
      },
      newApp().post('/mutate', (request, response) => {
        const answered = new AbortController();
        return this.#mutate(request, response, answered.signal).finally(() => answered.abort());
      }),
    );
    this.#probes = http.createServer({ requestTimeout: REQUEST_TIMEOUT_MS }, this.#probeApp());
  }

  async listen(): Promise<void> {
    const { options, log } = this.runtime;
    const open = async (server: http.Server, port: number): Promise<number> => {
      await once(server.listen({ port, host: options.host }), 'listening');
      return (server.address() as AddressInfo).port;
    };
    const port = options.webhook && (await open(this.#webhook, options.port));
    const metricsPort = await open(this.#probes, options.metricsPort);
    log.info({ port, metricsPort }, 'listening');
  }

  /** New connections get this certificate. Open ones go on as they are. A bad pair throws. */
  readonly present = ({ cert, key }: KeyPair): void => {
    if (cert === this.#certificate) return;
    const expires = new Date(new X509Certificate(cert).validTo);
    this.#webhook.setSecureContext({ cert, key: matchingKey(cert, key) });
    this.#certificate = cert;
    this.runtime.metrics.certificateExpiry.set(expires.getTime() / 1000);
    this.runtime.log.info({ expires }, 'serving a new certificate');
  };

  /** Goes unready, and serves on until the Service has had time to stop sending requests here. */
  async drain(): Promise<void> {
    this.#draining = true;
    const { client, options } = this.runtime;
    if (options.webhook) await client.clock.sleep(options.drainMs);
    const closed = once(this.#webhook.close(), 'close');
    await Promise.race([
      closed,
      new Promise<void>((resolve) => client.clock.after(LAST_REQUEST_MS, resolve)),
    ]);
    this.#webhook.closeAllConnections();
    this.#probes.close().closeAllConnections();
  }

  async #mutate(request: Request, response: Response, answered: AbortSignal): Promise<void> {
    const { metrics } = this.runtime;
    const stopTimer = metrics.admissionSeconds.startTimer();
    const body = await this.#bodies.read(request, answered);
    const review = typeof body === 'string' ? parseReview(body) : undefined;
    const decision = review && (await this.admit(review));
    // The caller then closes the connection itself, so no request is caught by our closing it.
    if (this.#draining) response.setHeader('Connection', 'close');
    if (review && decision) {
      response.setHeader('Content-Type', 'application/json');
      response.end(formatReview(review.uid, decision));
    } else if (typeof body !== 'string') {
      response.status(body.status).type('text').send(`${body.reason}\n`);
    } else {
      response.status(400).type('text').send('the body is not a v1 AdmissionReview request\n');
    }
    metrics.admissions.inc({ outcome: decision?.outcome ?? 'invalid' });
    stopTimer();
  }

  #probeApp(): Express {
    const { metrics, options } = this.runtime;
    // Neither probe asks the API server: a restart would not fix an outage there.
    return newApp()
      .get('/healthz', (_, response) => void response.type('text').send('ok\n'))
      .get('/readyz', (_, response) => {
        const lacksCertificate = options.webhook && !this.#certificate;
        const problem = this.#draining ? 'draining' : lacksCertificate && 'no certificate yet';
        response.status(problem ? 503 : 200);
        response.type('text').send(`${problem || 'ok'}\n`);
      })
      .get('/metrics', async (_, response) => {
        response.type(metrics.registry.contentType).send(await metrics.scrape());
      });
  }
}
