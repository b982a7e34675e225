# containerd's image layers. They hold links and ACLs that only Windows' storage API removes safely.

function Get-StorageApi {
    $types = Add-Type -Name Storage -Namespace Winpool -PassThru -MemberDefinition @'
[StructLayout(LayoutKind.Sequential, CharSet = CharSet.Unicode)]
struct DriverInfo { public int Flavour; public string HomeDir; }
[DllImport("vmcompute.dll", CharSet = CharSet.Unicode)]
static extern int UnprepareLayer(ref DriverInfo info, string path);
[DllImport("vmcompute.dll", CharSet = CharSet.Unicode)]
static extern int DeactivateLayer(ref DriverInfo info, string path);
[DllImport("computestorage.dll", CharSet = CharSet.Unicode)]
public static extern int HcsDestroyLayer(string path);

public static void Unmount(string path) {
    var filterDriver = new DriverInfo { Flavour = 1, HomeDir = "" };
    UnprepareLayer(ref filterDriver, path);
    DeactivateLayer(ref filterDriver, path);
}
'@
    return $types | Where-Object { -not $_.IsNested }
}

function Remove-ImageLayer([string] $Folder) {
    # A layer's name is a number that is higher than its parent's, and children go first.
    foreach ($layer in Get-Entry $Folder | Sort-Object -Property { $_.Name.PadLeft(20, '0') } -Descending) {
        Write-Step "Removing the image layer $($layer.Name)."
        $api = Get-StorageApi
        # A shim that was killed leaves its layer mounted.
        $api::Unmount($layer.FullName)
        $result = $api::HcsDestroyLayer($layer.FullName)
        if ($result -lt 0) { throw ('The image layer {0} could not be removed: error 0x{1:X8}' -f $layer.FullName, $result) }
    }
}
