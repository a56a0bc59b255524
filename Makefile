# A thin front to CMake. Each target installs the Debian packages that it lacks.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
BENCH_FLAGS ?=
GUEST ?= arm64
CROSS ?= s390x
CROSS_FLAGS ?= -O0

configure = cmake --log-level=WARNING -S . -B $(1) -G Ninja $(2) $(CMAKE_FLAGS)
compile = cmake --build $(1) -j $(JOBS)
run_tests = ctest --test-dir $(1) -j $(JOBS) --output-on-failure --no-tests=error $(CTEST_FLAGS)

.PHONY: all with-tests guests test sanitize cross demo demo-vm bench bench-programs lint format docs install deb clean
.NOTPARALLEL:

# A new build folder starts without tests, which need more packages.
all:
	@scripts/install-packages build
	@test -f $(BUILD)/build.ninja || $(call configure,$(BUILD),-DBACKTRAIL_TESTS=OFF)
	@$(call compile,$(BUILD)) --target product

with-tests:
	@scripts/install-packages build test
	@$(call configure,$(BUILD),-DBACKTRAIL_TESTS=ON)

guests:
	@scripts/fetch-guests $(BUILD)/guests qemu arm64 armhf arm64-backports amd64

# The tests that need a guest are skipped if it can't be had.
test: with-tests
	-@[ "$$BACKTRAIL_INSTALL_PACKAGES" = no ] || $(MAKE) --no-print-directory guests
	@$(call compile,$(BUILD))
	@$(call run_tests,$(BUILD))

sanitize:
	@scripts/install-packages build test
	@$(call configure,$(BUILD)-sanitize,-DBACKTRAIL_TESTS=ON -DBACKTRAIL_SANITIZE=ON)
	@$(call compile,$(BUILD)-sanitize)
	@$(call run_tests,$(BUILD)-sanitize) -L unit

# CROSS is Debian's name for the architecture. The default is big-endian. To stay quick, it leaves
# out the harnesses, which are the same on every host, and the test of very large trails.
cross_cpu = $(subst arm64,aarch64,$(subst ppc64el,powerpc64le,$(CROSS)))
cross_root = $(abspath $(BUILD))/guests/libraries-$(CROSS)
cross: all
	@scripts/install-packages host-$(cross_cpu)
	@scripts/fetch-guests $(BUILD)/guests libraries-$(CROSS)
	@$(call configure,$(BUILD)/$(CROSS),--toolchain cmake/Cross.cmake -DCROSS=$(cross_cpu) \
		-DCROSS_ROOT=$(cross_root) -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS='$(CROSS_FLAGS)' \
		-DHARNESS_CLANG=OFF)
	@$(call compile,$(BUILD)/$(CROSS))
	@$(call run_tests,$(BUILD)/$(CROSS)) -E trail_scale
	@$(call compile,$(BUILD)) --target crashy
	@/usr/bin/python3 -B tests/hosts/compare.py $(BUILD) \
		qemu-$(subst powerpc,ppc,$(cross_cpu)) -L $(cross_root) $(abspath $(BUILD))/$(CROSS)/backtrail

demo: all
	@$(call compile,$(BUILD)) --target crashy
	@scripts/demo $(BUILD)

demo-vm: all
	@scripts/install-packages vm
	@scripts/demo-vm $(BUILD) $(GUEST)

bench: all
	@scripts/install-packages bench
	@/usr/bin/python3 -B bench/run.py --backtrail $(BUILD)/backtrail \
		--json $(BUILD)/bench.json --markdown $(BUILD)/bench.md $(BENCH_FLAGS)
	@$(if $(BENCH_FLAGS),,scripts/install-packages test)
	@$(if $(BENCH_FLAGS),,/usr/bin/python3 -B bench/real.py --backtrail $(BUILD)/backtrail \
		--programs redis,busy)

bench-programs: all
	@scripts/install-packages programs
	@/usr/bin/python3 -B bench/real.py --backtrail $(BUILD)/backtrail \
		--json $(BUILD)/bench-programs.json $(BENCH_FLAGS)

lint: with-tests
	@scripts/install-packages lint
	@$(call compile,$(BUILD))
	@scripts/lint $(BUILD)

format:
	@scripts/install-packages lint
	@git ls-files -z '*.[ch]' '*.cc' '*.cpp' | xargs -0 clang-format -i

docs:
	@scripts/install-packages docs
	@mkdir -p $(BUILD)
	@BACKTRAIL_API_DIR=$(BUILD)/api doxygen docs/Doxyfile
	@echo "The API reference is $(BUILD)/api/html/index.html"

install: all
	@cmake --install $(BUILD) --prefix $(PREFIX)

deb: all
	@scripts/install-packages deb
	@cd $(BUILD) && cpack -G DEB

clean:
	rm -rf $(BUILD) $(BUILD)-sanitize
