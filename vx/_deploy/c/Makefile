# make RUNTIME=viplite                       for Allwinner's boards
# make RUNTIME=openvx VIVANTE_SDK_DIR=DIR    for the others; DIR holds include/ and lib/
# Add CROSS_COMPILE=aarch64-linux-gnu- to build on a PC.
RUNTIME ?= openvx
VIVANTE_SDK_DIR ?= /usr
CFLAGS ?= -O2
ifdef CROSS_COMPILE
CC = $(CROSS_COMPILE)gcc
AR = $(CROSS_COMPILE)ar
endif
ifeq ($(filter openvx viplite,$(RUNTIME)),)
$(error RUNTIME is "$(RUNTIME)"; give openvx or viplite)
endif

LIBRARY_DIR = $(VIVANTE_SDK_DIR)/lib
FLAGS = -std=c99 -Wall -Wextra -Werror $(FLAGS_$(RUNTIME)) $(CPPFLAGS) $(CFLAGS)
FLAGS_openvx = -isystem "$(VIVANTE_SDK_DIR)/include" \
    $(if $(wildcard $(LIBRARY_DIR)/libEmulator.so),-DVXRT_EMULATED)
LIBS_openvx = -L"$(LIBRARY_DIR)" -lOpenVX
LIBS_viplite = -ldl

example: example.o libvxrt.a
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@ -Wl,--disable-new-dtags,-rpath,"$(LIBRARY_DIR)" $(LIBS_$(RUNTIME)) -lm

libvxrt.a: vxrt.o vxrt_$(RUNTIME).o
	rm -f $@
	$(AR) rcs $@ $^

# Always, since it takes a second, and the runtime or the compiler may have changed.
%.o: %.c always
	$(CC) $(FLAGS) -c $< -o $@

clean:
	rm -f example libvxrt.a *.o

.PHONY: always clean
