// Runs on the audio thread, and hands over 16-bit samples four times a second.

registerProcessor("recorder", class extends AudioWorkletProcessor {
  samples = [];

  process([[channel = []]]) {
    for (const value of channel) this.samples.push(Math.max(-1, Math.min(value, 1)) * 32767);
    if (this.samples.length >= sampleRate / 4) {
      this.port.postMessage(Int16Array.from(this.samples.splice(0), Math.round));
    }
    return true;
  }
});
