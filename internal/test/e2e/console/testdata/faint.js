// This lists the visible texts whose contrast is below 4.5, as WCAG 2 computes it.
(() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const luminance = (layers) => {
    for (const colour of ["white", ...layers]) {
      canvas.fillStyle = colour;
      canvas.fillRect(0, 0, 1, 1);
    }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((v) => v / 255).map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const backgrounds = (e) => (e ? [...backgrounds(e.parentElement), getComputedStyle(e).backgroundColor] : []);
  const hasText = (e) => [...e.childNodes].some((node) => node instanceof Text && node.data.trim());
  return [...document.body.querySelectorAll(":not(:disabled)")].filter((e) => hasText(e) && e.checkVisibility()).flatMap((e) => {
    const { color, fill } = getComputedStyle(e);
    const pair = [luminance(backgrounds(e)), luminance([...backgrounds(e), e instanceof SVGElement ? fill : color])];
    const contrast = (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
    return contrast < 4.5 ? [`${e.textContent.slice(0, 40)}: ${contrast.toFixed(2)}`] : [];
  });
})()
