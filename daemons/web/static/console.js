// The pages are made on the server. This keeps parts of them fresh, and sends the microphone.

const REFRESH_MS = 400;

async function refresh() {
  if (!document.querySelector("[data-live]")) return;
  if (!document.hidden) {
    const response = await fetch(location.href).catch(() => null);
    if (response?.redirected) return location.assign(response.url);
    document.getElementById("lost").hidden = Boolean(response?.ok);
    if (response?.ok) update(new DOMParser().parseFromString(await response.text(), "text/html"));
  }
  setTimeout(refresh, REFRESH_MS);
}

// Only what has changed is replaced, so that a button stays under the finger.
function update(page) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && fresh.innerHTML !== part.innerHTML) part.replaceChildren(...fresh.childNodes);
    if (fresh && !("live" in fresh.dataset)) delete part.dataset.live;
  }
}

async function record(url) {
  // A door does nothing to the sound, so the browser must not either.
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  const context = new AudioContext();
  const stream = await navigator.mediaDevices.getUserMedia({ audio });
  await context.audioWorklet.addModule(new URL("recorder.js", import.meta.url));
  const options = { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" };
  const recorder = new AudioWorkletNode(context, "recorder", options);
  const headers = { "X-CSRFToken": document.querySelector("[name=csrf_token]").value };
  let sent = Promise.resolve(); // one block after another, in order
  recorder.port.onmessage = ({ data: body }) => {
    sent = sent.then(async () => {
      const request = { method: "POST", headers, body };
      const response = await fetch(`${url}?rate=${context.sampleRate}`, request).catch(() => null);
      if (response?.status !== 204 && context.state === "running") {
        for (const track of stream.getTracks()) track.stop();
        await context.close();
      }
    });
  };
  context.createMediaStreamSource(stream).connect(recorder);
}

document.addEventListener("click", async (event) => {
  const button = event.target, denied = document.getElementById("denied");
  if (button.matches("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  } else if (button.matches("[data-record]") && !record.isOn) {
    record.isOn = denied.hidden = true;
    await record(button.dataset.record).catch(() => (record.isOn = denied.hidden = false));
  }
});

document.addEventListener("change", ({ target: input }) => {
  if (!input.dataset.maxMb) return;
  const megabytes = [...input.files].reduce((sum, file) => sum + file.size, 0) / 2 ** 20;
  const complaint = `Files may have ${input.dataset.maxMb} MB at most.`;
  input.setCustomValidity(megabytes > input.dataset.maxMb ? complaint : "");
  input.form.elements.how.value = "file";
});

setTimeout(refresh, REFRESH_MS);
