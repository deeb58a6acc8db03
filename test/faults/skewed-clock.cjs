// Preloaded into a contender, to give it a wrong wall clock.
const process = require('node:process');

const trueNow = Date.now;
const skewMs = Number(process.env.CLOCK_SKEW_MS);
Date.now = () => trueNow() + skewMs;
