#!/bin/sh
# Makes FOLDER/bin/emulated: Python for 64-bit Arm under QEMU, with pydpl's dependencies and the packages named.
# Usage: make_arm_python.sh HOST_PYTHON FOLDER PACKAGE...
set -eu
python=$1 folder=$(realpath "$2") version=3.12
shift 2
for program in qemu-aarch64 micromamba; do
    command -v $program >/dev/null || { echo "$program is missing. This needs qemu-user and micromamba." >&2; exit 1; }
done

micromamba create --yes --quiet --platform linux-aarch64 --prefix "$folder" --channel conda-forge \
    python=$version "sysroot_linux-aarch64>=2.28"
dependencies=$("$python" -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"])')
"$python" -m pip install --quiet --disable-pip-version-check --no-compile --no-warn-conflicts --upgrade \
    --python-version $version --only-binary :all: --target "$folder/lib/python$version/site-packages" \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 $dependencies "$@"

# LLVM would otherwise read the host's description. This is a Neoverse V2, as in Grace and Graviton4.
system=aarch64-conda-linux-gnu/sysroot
mkdir -p "$folder/$system/proc"
printf 'processor\t: 0\nFeatures\t: fp asimd atomics sve sve2\nCPU implementer\t: 0x41\nCPU part\t: 0xd4f\n' \
    >"$folder/$system/proc/cpuinfo"

# It names itself as the interpreter, so that the tests' child processes are emulated too.
cat >"$folder/bin/emulated" <<END
#!/bin/sh
exec qemu-aarch64 -cpu max,pauth=off,sve128=on -L "$folder/$system" -0 "\$0" "$folder/bin/python" "\$@"
END
chmod +x "$folder/bin/emulated"
