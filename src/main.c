#include "os/io.h"
#include "script/script.h"

int main(int argc, char **argv)
{
    jr_ensure_standard_descriptors();
    return jr_script_main(argc, argv);
}
