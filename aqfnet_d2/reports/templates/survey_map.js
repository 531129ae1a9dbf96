// The site map. Positions are metres east and north.
function createMap(canvas, path, findings, onPick) {
  const context = canvas.getContext("2d");
  let shown = [], selected = null, centre, scale, dragged = 0;

  const toScreen = ([east, north]) => [
    canvas.clientWidth / 2 + (east - centre[0]) * scale,
    canvas.clientHeight / 2 - (north - centre[1]) * scale,
  ];

  function fit() {
    const points = path.concat(findings.map((finding) => finding.position).filter(Boolean));
    const [[west, east], [south, north]] = [0, 1].map((axis) =>
      points.reduce(([low, high], p) => [Math.min(low, p[axis]), Math.max(high, p[axis])], [Infinity, -Infinity]));
    centre = [(west + east) / 2, (south + north) / 2];
    scale = 0.85 * Math.min(canvas.clientWidth / (east - west + 2), canvas.clientHeight / (north - south + 2));
    draw();
  }

  function dot(position, radius) {
    context.beginPath();
    context.arc(...toScreen(position), radius, 0, 2 * Math.PI);
  }

  function draw() {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = "13px system-ui, sans-serif";
    context.fillStyle = "#fff";
    if (!path.length) return context.fillText("No frame has a position.", 16, 28);

    const metres = 10 ** Math.floor(Math.log10(200 / scale));
    context.fillRect(16, canvas.clientHeight - 14, metres * scale, 2);
    context.fillText(`${metres} m`, 16, canvas.clientHeight - 20);
    context.strokeStyle = "#77828f";
    context.beginPath();
    for (const point of path) context.lineTo(...toScreen(point));
    context.stroke();
    for (const finding of shown) {
      context.fillStyle = finding.colour;
      dot(finding.position, shown.length > 1000 ? 2 : 4);
      context.fill();
    }
    if (selected?.position) {
      Object.assign(context, { strokeStyle: "#fff", lineWidth: 2 });
      dot(selected.position, 9);
      context.stroke();
    }
  }

  canvas.onpointerdown = () => { dragged = 0; };
  canvas.onpointermove = (event) => {
    if (!event.buttons) return;
    dragged += Math.hypot(event.movementX, event.movementY);
    centre = [centre[0] - event.movementX / scale, centre[1] + event.movementY / scale];
    draw();
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    const zoomed = scale * (event.deltaY < 0 ? 1.25 : 0.8), step = 1 / scale - 1 / zoomed;
    centre[0] += (event.offsetX - canvas.clientWidth / 2) * step;
    centre[1] -= (event.offsetY - canvas.clientHeight / 2) * step;
    scale = zoomed;
    draw();
  };
  canvas.onclick = (event) => {
    let nearest = null, reach = 12;
    for (const finding of shown) {
      const [x, y] = toScreen(finding.position), gap = Math.hypot(x - event.offsetX, y - event.offsetY);
      if (gap < reach) [nearest, reach] = [finding, gap];
    }
    if (nearest && dragged < 4) onPick(nearest);
  };
  canvas.ondblclick = onresize = fit;
  fit();

  return (visible, chosen) => {
    [shown, selected] = [visible.filter((finding) => finding.position), chosen];
    draw();
  };
}
